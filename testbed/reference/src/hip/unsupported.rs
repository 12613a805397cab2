//! Functions that ZLUDA's driver or one of AMD's libraries imports, and that nothing here calls.
//! They exist only so that those libraries can be loaded.

use std::sync::Once;

use shimforge_rocm::hip::{hipError_t, hipErrorNotSupported};

use crate::export::enter;

/// In the C calling conventions the caller cleans up the arguments, so a stub need not declare
/// them.
macro_rules! unsupported {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name() -> hipError_t {
            static TOLD: Once = Once::new();
            TOLD.call_once(|| report!("{} is not supported", stringify!($name)));
            enter(stringify!($name), &mut |_| Err(hipErrorNotSupported))
        }
    )*};
}

unsupported! {
    hipArray3DCreate hipArrayCreate hipArrayDestroy hipDestroyTextureObject hipDeviceCanAccessPeer
    hipDeviceGetLimit hipDeviceGetPCIBusId hipDeviceGetStreamPriorityRange hipDeviceGetUuid
    hipDeviceSetLimit hipDrvMemcpy2DUnaligned hipDrvMemcpy3D hipDrvPointerGetAttributes hipFreeHost
    hipFuncGetAttribute hipHostGetDevicePointer hipMemAllocPitch
    hipMemGetAddressRange hipMemcpyHtoA hipMemcpyParam2D hipMemcpy_spt hipMemsetD16
    hipMemsetD16Async hipModuleGetGlobal hipModuleGetTexRef hipModuleLaunchCooperativeKernel
    hipModuleOccupancyMaxActiveBlocksPerMultiprocessorWithFlags
    hipModuleOccupancyMaxPotentialBlockSize hipStreamCreateWithPriority
    hipTexObjectCreate hipTexObjectGetResourceDesc hipTexRefSetAddress
    hipTexRefSetAddress2D hipTexRefSetAddressMode hipTexRefSetArray hipTexRefSetFilterMode
    hipTexRefSetFlags hipTexRefSetFormat hipTexRefSetMipmappedArray hipUnbindTexture
}
