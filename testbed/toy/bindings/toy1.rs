// In the format that `cargo xtask bindings` writes. The toy has no headers.
pub const TOY_VER_MAJOR: i32 = 1;
c_enum! { libraryPropertyType
    MAJOR_VERSION = 0,
    MINOR_VERSION = 1,
    PATCH_LEVEL = 2,
}
c_enum! { toyStatus_t
    TOY_STATUS_SUCCESS = 0,
    TOY_STATUS_NOT_INITIALIZED = 1,
    TOY_STATUS_INVALID_VALUE = 2,
    TOY_STATUS_INTERNAL_ERROR = 3,
    TOY_STATUS_NOT_SUPPORTED = 9,
}
#[repr(C)] pub struct toyContext([u8; 0]);
pub type toyHandle_t = *mut toyContext;
pub type toyGetProperty = unsafe extern "C" fn(type_: libraryPropertyType, value: *mut i32) -> toyStatus_t;
pub type toyCreate = unsafe extern "C" fn(handle: *mut toyHandle_t) -> toyStatus_t;
pub type toyDestroy = unsafe extern "C" fn(handle: toyHandle_t) -> toyStatus_t;
pub type toyScale = unsafe extern "C" fn(handle: toyHandle_t, n: i32, alpha: f32, x: *mut f32) -> toyStatus_t;
pub type toySort = unsafe extern "C" fn(handle: toyHandle_t, n: i32, x: *mut f32) -> toyStatus_t;
