//! A small, complete shim. To start a new library, copy this folder to `shims/NAME`.

use shimforge_common::code_object::CodeObject;
use shimforge_common::gpu::{Gpu, PerGpu};
use shimforge_common::handle::Handle;
use shimforge_common::pointer::{DevicePtr, Out, Stream};
use shimforge_common::status::{Api, Error, ErrorKind, Result, ensure_valid};
use shimforge_common::{bindings, exports, handle_kind, library, unsupported};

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

/// The kernel's parameter, as `hip/kernels.hip` declares it.
#[derive(Clone, Copy)]
#[repr(C)]
struct Scale {
    x: DevicePtr,
    n: i32,
    alpha: f32,
}

/// `x = alpha · x`. It returns the name of its route.
fn scale(context: &Context, n: i32, alpha: f32, x: DevicePtr) -> Result<&'static str> {
    const THREADS: u32 = 256;
    static KERNELS: PerGpu<CodeObject> = PerGpu::new();
    ensure_valid(n > 0 && !x.is_null(), "the vector is empty or null")?;
    let (gpu, _entered) = (context.gpu, context.gpu.enter()?);
    let kernels = KERNELS.get_or_init(gpu, || CodeObject::new(gpu, "kernels/toy", [c"toy_scale"]));
    let shape = [[n.unsigned_abs().div_ceil(THREADS), 1, 1], [THREADS, 1, 1]];
    // SAFETY: the kernel takes a `Scale`, and the API says that `x` has `n` floats.
    unsafe { kernels.launch(0, shape, Scale { x, n, alpha }, Stream::NULL) }?;
    Ok("own")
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
    via "own"
    toyScale(handle: Handle<Context>, n: i32, alpha: f32, x: DevicePtr) =>
        scale(handle.state()?, n, alpha, x);
}

unsupported! { "the toy cannot sort": toySort }
