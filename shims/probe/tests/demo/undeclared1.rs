pub type demoHalf = unsafe extern "C" fn(value: f32) -> f32;
