//! Statuses by version, panics, and handles of two kinds.

use std::ptr::null_mut;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use shimforge_common::handle::Handle;
use shimforge_common::pointer::{In, Out};
use shimforge_common::status::{Api, Error, ErrorKind, Result};
use shimforge_common::{exports, handle_kind, unsupported};

#[allow(non_camel_case_types)]
pub(crate) mod demo {
    pub(crate) type Plan = *mut [u8; 1];
    pub(crate) type Tensor = *mut [u8; 2];
    pub(crate) type demoCreatePlan = unsafe extern "C" fn(*mut Plan, *const f64) -> i32;
    pub(crate) type demoCreateTensor = unsafe extern "C" fn(*mut Tensor) -> i32;
    pub(crate) type demoApply = unsafe extern "C" fn(Plan, Tensor, f32, *mut f64) -> i32;
    pub(crate) type demoDestroyPlan = unsafe extern "C" fn(Plan) -> i32;
    pub(crate) type demoWatchPlan = unsafe extern "C" fn(Plan) -> i32;
    pub(crate) type demoPanic = unsafe extern "C" fn() -> i32;
}

const BAD_PLAN: i32 = 40;
const BAD_TENSOR: i32 = 41;
const INVALID: i32 = 2;
const INTERNAL: i32 = 3;

pub(crate) struct Demo<const VERSION: u16>;

impl<const VERSION: u16> Api for Demo<VERSION> {
    type Status = i32;
    const SUCCESS: i32 = 0;

    fn status(kind: ErrorKind) -> i32 {
        match kind {
            ErrorKind::Unsupported => 100 * i32::from(VERSION),
            ErrorKind::Specific(status) => status.into(),
            ErrorKind::Invalid => INVALID,
            _ => INTERNAL,
        }
    }

    fn status_name(_: i32) -> &'static str {
        "DEMO_STATUS"
    }
}

struct Plan(f64);
struct Tensor;

handle_kind!(Plan as demo::Plan, refusal: Error::new(ErrorKind::Specific(40), "no plan"));
handle_kind!(Tensor as demo::Tensor, refusal: Error::new(ErrorKind::Specific(41), "no tensor"));

static DESTROYED: AtomicUsize = AtomicUsize::new(0);

extern "C" fn remember(address: usize) {
    DESTROYED.store(address, SeqCst);
}

fn fail() -> Result<()> {
    panic!("this must not reach the caller")
}

exports! {
    via "host"
    demoCreatePlan(plan: Out<Handle<Plan>>, factor: In<f64>) =>
        Handle::create(plan, || factor.read().map(Plan));
    demoCreateTensor(tensor: Out<Handle<Tensor>>) => Handle::create(tensor, || Ok(Tensor));
    demoApply(plan: Handle<Plan>, tensor: Handle<Tensor>, x: f32, y: Out<f64>) => {
        let (Plan(factor), Tensor) = (plan.state()?, tensor.state()?);
        y.write(factor * f64::from(x))
    };
    // SAFETY: no test uses a plan while it destroys it.
    demoDestroyPlan(plan: Handle<Plan>) => unsafe { plan.destroy() };
    demoWatchPlan(plan: Handle<Plan>) => plan.on_destroy(remember);
    demoPanic() => fail();
}

unsupported! { "it is only a demo": demoMissing }

unsafe extern "C" {
    fn demoCreatePlan__v2(plan: *mut demo::Plan, factor: *const f64) -> i32;
    fn demoCreateTensor__v2(tensor: *mut demo::Tensor) -> i32;
    fn demoApply__v2(plan: demo::Plan, tensor: demo::Tensor, x: f32, y: *mut f64) -> i32;
    fn demoDestroyPlan__v2(plan: demo::Plan) -> i32;
    fn demoWatchPlan__v2(plan: demo::Plan) -> i32;
    safe fn demoPanic__v1() -> i32;
    safe fn demoMissing__v1() -> i32;
    safe fn demoMissing__v2() -> i32;
}

#[test]
fn each_version_has_its_own_statuses() {
    assert_eq!([demoMissing__v1(), demoMissing__v2()], [100, 200]);
}

#[test]
fn a_panic_becomes_a_status() {
    assert_eq!(demoPanic__v1(), INTERNAL);
}

#[test]
fn a_handle_is_accepted_only_as_its_own_kind_and_while_it_lives() {
    let (mut plan, mut tensor, mut y) = (null_mut(), null_mut(), 0.0);
    // SAFETY: each pointer is null, a local, or a handle that the exports must check.
    unsafe {
        assert_eq!(demoCreatePlan__v2(null_mut(), &3.0), INVALID);
        assert_eq!(demoCreatePlan__v2(&mut plan, null_mut()), INVALID);
        assert_eq!(
            [demoCreatePlan__v2(&mut plan, &3.0), demoCreateTensor__v2(&mut tensor)],
            [0, 0]
        );
        assert_eq!((demoApply__v2(plan, tensor, 1.5, &mut y), y), (0, 4.5));
        assert_eq!(demoApply__v2(plan, tensor, 1.5, null_mut()), INVALID);
        assert_eq!(demoApply__v2(plan, plan.cast(), 1.5, &mut y), BAD_TENSOR);
        for stray in [tensor.cast(), null_mut(), plan.add(1), (&raw mut y).cast()] {
            assert_eq!(demoApply__v2(stray, tensor, 1.5, &mut y), BAD_PLAN, "{stray:?}");
            assert_eq!(demoWatchPlan__v2(stray), BAD_PLAN, "{stray:?}");
            assert_eq!(demoDestroyPlan__v2(stray), BAD_PLAN, "{stray:?}");
        }
        assert_eq!((demoWatchPlan__v2(plan), DESTROYED.load(SeqCst)), (0, 0));
        assert_eq!([demoDestroyPlan__v2(plan), demoDestroyPlan__v2(plan)], [0, BAD_PLAN]);
        assert_eq!(DESTROYED.load(SeqCst), plan.addr());
        assert_eq!(demoApply__v2(plan, tensor, 1.5, &mut y), BAD_PLAN);
    }
}
