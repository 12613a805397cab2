//! What hipBLASLt's kernels compute, including their surprising results.

use shimforge_probe::library::{by_mut, by_ref};

use crate::device::*;

const F32: i32 = 0;
const E4M3: i32 = 28;
const EPILOGUE: i32 = 2;
const BIAS: i32 = 3;
const POINTER_MODE: i32 = 13;

/// A 2 x 2 GEMM of A with the identity.
struct Product<'a> {
    device: &'a Device,
    handle: i64,
    matmul: i64,
    layout: i64,
    a: i64,
    identity: i64,
    d: i64,
}

impl<'a> Product<'a> {
    fn new<E: Copy + Default>(device: &'a Device, datatype: i32, a: [E; 4], one: E) -> Self {
        let zero = E::default();
        Self {
            device,
            handle: new!(device, hipblasLtCreate()),
            matmul: new!(device, hipblasLtMatmulDescCreate(2, F32)),
            layout: new!(device, hipblasLtMatrixLayoutCreate(datatype, 2, 2, 2)),
            a: device.upload(&a),
            identity: device.upload(&[one, zero, zero, one]),
            d: device.upload(&[zero; 4]),
        }
    }

    fn set(&self, attribute: i32, value: i64) {
        ok!(
            self.device,
            hipblasLtMatmulDescSetAttribute(self.matmul, attribute, by_ref(&value), 8)
        );
    }

    /// The heuristic's results. Each begins with its algorithm, and has its workspace at index 3.
    fn algorithms(&self, workspace: i64) -> Vec<[u64; 7]> {
        let Self { device, handle, matmul, layout: l, .. } = *self;
        let preference = new!(device, hipblasLtMatmulPreferenceCreate());
        ok!(device, hipblasLtMatmulPreferenceSetAttribute(preference, 1, by_ref(&workspace), 8));
        let (mut results, mut found) = ([[0; 7]; 8], -1i32);
        let (results_at, found_at) = (by_mut(&mut results), by_mut(&mut found));
        ok!(
            device,
            hipblasLtMatmulAlgoGetHeuristic(
                handle, matmul, l, l, l, l, preference, 8, results_at, found_at,
            )
        );
        results[..found as usize].to_vec()
    }

    fn call(&self, alpha: i64, algo: i64) -> i32 {
        let Self { device, handle, matmul, layout: l, a, identity, d } = *self;
        let beta = by_ref(&0f32);
        call!(
            device,
            hipblasLtMatmul(
                handle, matmul, alpha, a, l, identity, l, beta, d, l, d, l, algo, 0, 0, 0,
            )
        )
    }

    fn result<E: Copy + Default>(&self, alpha: i64) -> Vec<E> {
        assert_eq!(self.call(alpha, 0), 0);
        self.device.download(self.d, 4)
    }
}

const A: [f32; 4] = [1.0, -2.0, 3.0, -4.0];

#[test]
fn the_bias_goes_down_the_rows_and_before_the_activation() {
    run(&[], |device| {
        let (product, one) = (Product::new(device, F32, A, 1.0), by_ref(&1f32));
        product.set(BIAS, device.upload(&[-2f32, 5.0]));
        product.set(EPILOGUE, 6);
        assert_eq!(product.result::<f32>(one), [0.0, 3.0, 1.0, 1.0]);
        product.set(EPILOGUE, 36);
        let gelu = [-0.158_808, 2.996_363, 0.841_192, 0.841_192];
        for (got, want) in product.result::<f32>(one).into_iter().zip(gelu) {
            assert!((got - want).abs() <= 1e-6, "{got}, expected {want}");
        }
    });
}

#[test]
fn what_hipblaslt_ignores_is_ignored() {
    run(&[], |device| {
        let (product, one) = (Product::new(device, F32, A, 1.0), by_ref(&1f32));
        // cuBLASLt's DRELU.
        product.set(EPILOGUE, 136);
        assert_eq!(product.result::<f32>(one), A);

        ok!(device, hipblasLtMatrixLayoutSetAttribute(product.layout, 3, by_ref(&1i32), 4));
        product.set(EPILOGUE, 4);
        product.set(BIAS, device.upload(&[10f32, 20.0]));
        assert_eq!(product.result::<f32>(one), [11.0, 18.0, 13.0, 16.0], "still column-major");

        product.set(EPILOGUE, 1);
        product.set(POINTER_MODE, 1);
        let alpha = device.upload(&[2f32, 3.0]);
        assert_eq!(product.result::<f32>(alpha), [2.0, -6.0, 6.0, -12.0], "a vector, not a scalar");
    });
}

#[test]
fn fp8_is_scaled_rounded_to_even_and_saturated() {
    run(&[], |device| {
        // 1, 3, -448 and the least subnormal, times 2 × 0.75.
        let product = Product::new(device, E4M3, [0x38u8, 0x44, 0xfe, 0x01], 0x38);
        product.set(5, device.upload(&[2f32]));
        product.set(8, device.upload(&[0.75f32]));
        assert_eq!(product.result::<u8>(by_ref(&1f32)), [0x3c, 0x49, 0xfe, 0x02]);
    });
}

#[test]
fn an_algorithm_needs_its_workspace_and_its_own_problem() {
    run(&[], |device| {
        let (product, one) = (Product::new(device, F32, A, 1.0), by_ref(&1f32));
        let (modest, hungry) = (product.algorithms(0)[0], product.algorithms(1 << 20)[0]);
        assert_eq!((modest[3], hungry[3]), (0, 4096));
        assert_eq!([modest, hungry].map(|algo| product.call(one, by_ref(&algo))), [0, 3]);
        product.set(0, T.into());
        assert_eq!(product.call(one, by_ref(&modest)), 6);
    });
}

#[test]
fn a_handle_cannot_run_split_kernels_on_two_streams_at_once() {
    let stderr = run(&[], |device| {
        let product = Product::new(device, F32, A, 1.0);
        let Product { handle, matmul, layout: l, a, d, .. } = product;
        let (split, one) = (product.algorithms(4096)[0], by_ref(&1f32));
        let [first, second] = [(); 2].map(|()| new!(device, hipStreamCreate()));
        for (streams, status) in [([first, first], 0), ([first, second], ILLEGAL_ADDRESS)] {
            for (stream, room) in streams.map(|stream| (stream, new!(device, hipMalloc(4096)))) {
                ok!(
                    device,
                    hipblasLtMatmul(
                        handle,
                        matmul,
                        one,
                        a,
                        l,
                        a,
                        l,
                        one,
                        d,
                        l,
                        d,
                        l,
                        by_ref(&split),
                        room,
                        4096,
                        stream,
                    )
                );
            }
            assert_eq!(call!(device, hipDeviceSynchronize()), status);
        }
    });
    assert_says(&stderr, "in flight on two streams");
}

#[test]
fn it_can_be_told_to_find_no_algorithms() {
    run(&[("SHIMFORGE_REFERENCE_FAULT", "no-algorithms")], |device| {
        let product = Product::new(device, F32, A, 1.0);
        assert_eq!((product.algorithms(0).len(), product.call(by_ref(&1f32), 0)), (0, 6));
        assert_eq!(device.inject(c""), 0);
        assert_eq!(product.algorithms(0).len(), 2);
    });
}

#[test]
fn a_transform_honours_the_order() {
    run(&[], |device| {
        let Product { handle, layout, a, identity, d, .. } = Product::new(device, F32, A, 1.0);
        let by_rows = new!(device, hipblasLtMatrixLayoutCreate(F32, 2, 2, 2));
        ok!(device, hipblasLtMatrixLayoutSetAttribute(by_rows, 3, by_ref(&1i32), 4));
        let transform = new!(device, hipblasLtMatrixTransformDescCreate(F32));
        let (two, ten) = (by_ref(&2f32), by_ref(&10f32));
        ok!(
            device,
            hipblasLtMatrixTransform(
                handle, transform, two, a, layout, ten, identity, layout, d, by_rows, 0,
            )
        );
        assert_eq!(device.download::<f32>(d, 4), [12.0, 6.0, -4.0, 2.0]);
    });
}

#[test]
fn making_a_handle_during_any_capture_exits() {
    let stderr = dies(&[], |device| {
        ok!(device, hipStreamBeginCapture(new!(device, hipStreamCreateWithFlags(NON_BLOCKING)), 2));
        new!(device, hipblasLtCreate());
    });
    assert_says(&stderr, "on which hipBLASLt exits");
}
