//! A code object on the reference device. On Windows, the tests of cuBLAS load one.

#![cfg(target_os = "linux")]

use std::ffi::{CStr, c_char, c_void};

use shimforge_common::code_object::CodeObject;
use shimforge_common::gpu::Gpu;
use shimforge_common::hip::{self, memory::DeviceMemory};
use shimforge_common::pointer::Stream;
use shimforge_common::rocm::module::Module;
use shimforge_common::status::ErrorKind;
use shimforge_kernels::{Kernel, Launch, Scal, Scalar, Target, Type, Vector};
use shimforge_testkit::linux_stack;

#[test]
fn it_is_loaded_at_the_first_launch_and_each_kernel_at_its_own() {
    let runtime = Module::load(&linux_stack().join("reference/lib/libamdhip64.so.7")).unwrap();
    let count = runtime.symbol(c"shimforge_reference_count").unwrap().as_ptr();
    type Count = unsafe extern "C" fn(*const c_char) -> i32;
    // SAFETY: that is the function's prototype, and the name is a C string.
    let count =
        |name: &CStr| unsafe { std::mem::transmute::<*mut c_void, Count>(count)(name.as_ptr()) };
    let loads = || [c"calls:hipModuleLoadData", c"calls:hipModuleGetFunction"].map(count);

    let (gpu, memory) = (Gpu::current().unwrap(), DeviceMemory::new(8).unwrap());
    let names = || Kernel::ALL.iter().map(|kernel| kernel.c_name()).chain([c"absent"]);
    let object = CodeObject::new(gpu, linux_stack().join("lib/kernels"), names());
    assert_eq!(loads(), [0, 0]);

    let x = Vector::new(memory.address().untyped().address(), Type::F32, 1);
    let scale = Scal { n: 2, batch: 1, alpha: Scalar::real(3.0), x };
    let plan = scale.plan(&Target::new(&gpu.gfx)).unwrap();
    let Launch { kernel, grid, block, args } = plan.launches(None).next().unwrap();
    // SAFETY: every kernel takes one `Args`, and `memory` outlives the launches.
    let launch = |object: &CodeObject, kernel| unsafe {
        object.launch(kernel, [grid, block], args, Stream::NULL)
    };
    let mut values = [1_f32, -2.0];
    // SAFETY: the allocation has room for the values.
    unsafe { hip::upload(memory.address(), &values, Stream::NULL) }.unwrap();
    (0..2).for_each(|_| launch(&object, kernel as usize).unwrap());
    // SAFETY: the allocation has room for the values.
    unsafe { hip::download(&mut values, memory.address(), Stream::NULL) }.unwrap();
    assert_eq!((values, loads()), ([9.0, -18.0], [1, 1]));

    let absent = launch(&object, Kernel::COUNT).unwrap_err();
    assert!(absent.kind == ErrorKind::Unsupported && absent.reason.contains("lacks \"absent\""));
    assert_eq!(object.preload(), Err(absent));
    assert_eq!(loads()[0], 1);

    let missing = launch(&CodeObject::new(gpu, "kernels/other", names()), 0).unwrap_err();
    assert!(missing.reason.contains(&format!("kernels/other/{}.hsaco", gpu.gfx)), "{missing}");
}
