pub type demoHalf = unsafe extern "C" fn(value: f64) -> f64;
