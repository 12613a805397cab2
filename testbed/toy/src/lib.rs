//! A small, complete shim. To start a new library, copy this folder to `shims/NAME`.

use shimforge_common::gpu::Gpu;
use shimforge_common::handle::Handle;
use shimforge_common::pointer::{DevicePtr, Out, Stream};
use shimforge_common::status::{Api, Error, ErrorKind, Result, ensure_valid};
use shimforge_common::{bindings, exports, handle_kind, hip, library, unsupported};

use self::v2::*;

bindings!(v1 in "bindings/toy1.rs");
bindings!(v2 in "bindings/toy2.rs");
library!(bindings: v2, api: Toy<VERSION>, versions: [1, 2]);

struct Toy<const VERSION: u16>;

impl<const VERSION: u16> Api for Toy<VERSION> {
    type Status = toyStatus_t;
    const SUCCESS: toyStatus_t = TOY_STATUS_SUCCESS;

    fn status(kind: ErrorKind) -> toyStatus_t {
        match kind {
            ErrorKind::NotInitialized => TOY_STATUS_NOT_INITIALIZED,
            ErrorKind::Invalid => TOY_STATUS_INVALID_VALUE,
            ErrorKind::Unsupported if VERSION == 1 => toyStatus_t(v1::TOY_STATUS_NOT_SUPPORTED.0),
            ErrorKind::Unsupported => TOY_STATUS_NOT_SUPPORTED,
            _ => TOY_STATUS_INTERNAL_ERROR,
        }
    }

    fn status_name(status: toyStatus_t) -> &'static str {
        match status {
            TOY_STATUS_SUCCESS => "TOY_STATUS_SUCCESS",
            TOY_STATUS_NOT_INITIALIZED => "TOY_STATUS_NOT_INITIALIZED",
            TOY_STATUS_INVALID_VALUE => "TOY_STATUS_INVALID_VALUE",
            TOY_STATUS_INTERNAL_ERROR => "TOY_STATUS_INTERNAL_ERROR",
            _ => "TOY_STATUS_NOT_SUPPORTED",
        }
    }
}

/// What a `toyHandle_t` stands for.
struct Context {
    gpu: &'static Gpu,
}

handle_kind!(Context as toyHandle_t, refusal: Error::uninitialised("the handle is not live"));

/// `x = alpha · x`. It returns the name of its route.
fn scale(context: &Context, n: i32, alpha: f32, x: DevicePtr) -> Result<&'static str> {
    ensure_valid(n > 0 && !x.is_null(), "the vector is empty or null")?;
    let (_entered, mut values) = (context.gpu.enter()?, vec![0_f32; n as usize]);
    // SAFETY: the API says that `x` has `n` floats.
    unsafe { hip::download(&mut values, x, Stream::NULL) }?;
    values.iter_mut().for_each(|value| *value *= alpha);
    // SAFETY: as above, and the API makes `x` an output too.
    unsafe { hip::upload(x, &values, Stream::NULL) }?;
    Ok("hip")
}

exports! {
    via "host"
    toyGetProperty(property: libraryPropertyType, value: Out<i32>) => match property {
        MAJOR_VERSION => value.write(VERSION.into()),
        MINOR_VERSION | PATCH_LEVEL => value.write(0),
        _ => Err(Error::invalid("there is no such property")),
    };
    toyCreate(handle: Out<Handle<Context>>) =>
        Handle::create(handle, || Ok(Context { gpu: Gpu::current()? }));
    // SAFETY: this call borrows nothing from the handle, and the API forbids a concurrent one.
    toyDestroy(handle: Handle<Context>) => unsafe { handle.destroy() };
}

exports! {
    via "hip"
    toyScale(handle: Handle<Context>, n: i32, alpha: f32, x: DevicePtr) =>
        scale(handle.state()?, n, alpha, x);
}

unsupported! { "the toy cannot sort": toySort }
