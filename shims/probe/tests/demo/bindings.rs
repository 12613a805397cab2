// The declarations of demo.c, in the format of vendor/bindings.
#[repr(C, align(8))] #[derive(Clone, Copy)]
pub struct float2 {
    pub x: f32,
    pub y: f32,
}
#[repr(C, align(16))] #[derive(Clone, Copy)]
pub struct double2 {
    pub x: f64,
    pub y: f64,
}
#[repr(C, align(4))] #[derive(Clone, Copy)]
pub struct options_t {
    pub words: [i32; 5],
}
pub type cuComplex = float2;
c_enum! { mode_t
    MODE_PLAIN = 0,
}
pub type demoGetProperty = unsafe extern "C" fn(property: i32, value: *mut i32) -> i32;
pub type demoEcho = unsafe extern "C" fn(a0: f32, a1: mode_t, a2: f64, a3: i64, a4: double2, a5: i8, a6: cuComplex, a7: u32, a8: f32, a9: mode_t, a10: f64, a11: i64, a12: double2, a13: i8, a14: cuComplex, a15: u32, a16: f32, a17: mode_t, a18: f64, a19: i64, a20: double2, a21: i8, a22: cuComplex, a23: u32, a24: f32, a25: mode_t, a26: f64, a27: i64, a28: double2, a29: i8, a30: cuComplex, a31: u32, out: *mut f64) -> i32;
pub type demoWiden = unsafe extern "C" fn(shift: i32, z: float2) -> double2;
pub type demoNarrow = unsafe extern "C" fn(z: double2, scale: f32) -> float2;
pub type demoName = unsafe extern "C" fn() -> *const c_char;
pub type demoReturn = unsafe extern "C" fn(status: i32) -> i32;
pub type demoConfigure = unsafe extern "C" fn(options: options_t) -> i32;
pub type demoStore = unsafe extern "C" fn(to: *mut f64, value: f64) -> i32;
pub type demoAbsent = unsafe extern "C" fn(callback: Option<unsafe extern "C" fn(a: i32, b: *mut [f32; 2]) -> i32>) -> i32;
