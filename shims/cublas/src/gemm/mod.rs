//! Chooses a route for each matrix GEMM, and remembers the choice.

mod activation;
mod epilogue;
#[allow(unsafe_code)]
mod hipblaslt;
mod own;
pub(crate) mod problem;
mod ranking;
#[allow(unsafe_code)]
mod rocblas;
mod staging;
mod tuning;

use std::sync::atomic::{AtomicUsize, Ordering};

use rustc_hash::FxHashMap;

use self::problem::{Extras, Fusion, Gemm, Problem, Scalars};
pub(crate) use self::rocblas::{
    MAX_COLUMNS, SHORT_K, multiply as multiply_on_rocblas, rounds_bf16_products,
};
use crate::session::Session;
use crate::settings;
use crate::status::ErrorKind;
use crate::status::{Error, Outcome, Result, Route};
use shimforge_common::report;

/// How many choices each route cache holds. cuBLASLt lets the application set it.
pub(crate) static CACHE_CAPACITY: AtomicUsize = AtomicUsize::new(8192);

enum Choice {
    Hipblaslt(hipblaslt::Plan, activation::Share),
    Rocblas(rocblas::Method),
    Own,
}

/// The problem, whether it adds both C and a bias, the route that the call asks for, and
/// hipBLASLt's share of the workspace.
type Key = (Problem, Fusion, bool, Option<Route>, usize);

struct CachedChoice {
    choice: Choice,
    /// Whether autotuning is done with this problem, or does not apply to it.
    tuned: bool,
}

type RouteCache = FxHashMap<Key, CachedChoice>;

/// Whether a GEMM of the cuBLAS API needs no choice of route, and is one call of rocBLAS.
pub(crate) fn goes_straight_to_rocblas(session: &mut Session, gemm: &Gemm) -> bool {
    session.backends().rocblas_first
        && rocblas::supports_directly(&gemm.problem)
        && !ranking::needs_tuned_kernel(&gemm.problem)
}

/// Runs any GEMM whose sizes have been checked, trying `asked` before the other routes.
pub(crate) fn run(
    session: &mut Session,
    mut gemm: Gemm,
    extras: &Extras,
    mut asked: Option<Route>,
) -> Outcome {
    if gemm.is_empty() {
        return Ok(Route::Host);
    }
    gemm.normalise()?;
    // BLAS promises that a zero alpha leaves A and B unread, and hipBLASLt does not.
    if asked.or(settings::get().route) != Some(Route::Own) && gemm.alpha_is_zero()? {
        asked = Some(Route::Rocblas);
    }
    with_choice(session, &gemm, extras, asked, |session, cached| {
        if !cached.tuned {
            cached.tuned = tuning::improve(session, &gemm, extras, &mut cached.choice);
        }
        let outcome = cached.choice.run(session, &gemm, extras);
        // hipBLASLt's heuristic can offer an algorithm that its matmul then refuses.
        if let (Choice::Hipblaslt(..), Err(error)) = (&cached.choice, outcome)
            && let Ok(other) = default_choice(session, &gemm, extras, Some(Route::Hipblaslt))
        {
            report::note(&format!("{error}, so this problem takes another route"));
            let route = other.run(session, &gemm, extras)?;
            // A lack of memory may be temporary, so that does not change the cached choice.
            if error.kind != ErrorKind::NoMemory {
                cached.choice = other;
            }
            return Ok(route);
        }
        let route = outcome?;
        cached.choice.finish(session, &gemm, extras).map(|()| route)
    })
}

/// The route that [`run`] would take.
pub(crate) fn predict_route(
    session: &mut Session,
    mut problem: Problem,
    extras: &Extras,
    asked: Option<Route>,
) -> Result<Route> {
    problem.normalise();
    with_choice(session, &Gemm::unbound(problem), extras, asked, |_, cached| {
        Ok(cached.choice.route())
    })
}

fn with_choice<T>(
    session: &mut Session,
    gemm: &Gemm,
    extras: &Extras,
    asked: Option<Route>,
    act: impl FnOnce(&mut Session, &mut CachedChoice) -> Result<T>,
) -> Result<T> {
    // Taken out of the session, so that `act` may use the rest of that.
    let cache = session.backends().route_cache.take();
    let mut cache = cache.unwrap_or_else(|| Box::<RouteCache>::default());
    let choices: &mut RouteCache = cache.downcast_mut().expect("only this function fills it");
    let adds_both = extras.fusion.epilogue.adds_bias() && gemm.adds_c();
    let key = (gemm.problem, extras.fusion, adds_both, asked, hipblaslt::workspace_limit(session));
    let result = match choices.get_mut(&key) {
        Some(cached) => act(session, cached),
        None => choose(session, gemm, extras, asked).and_then(|fresh| {
            if choices.len() >= CACHE_CAPACITY.load(Ordering::Relaxed) {
                choices.clear();
            }
            act(session, choices.entry(key).or_insert(fresh))
        }),
    };
    session.backends().route_cache = Some(cache);
    result
}

fn choose(
    session: &mut Session,
    gemm: &Gemm,
    extras: &Extras,
    asked: Option<Route>,
) -> Result<CachedChoice> {
    let settings = settings::get();
    let first = asked.or(settings.route);
    let preferred = match first {
        Some(route) => Choice::of(route, 0, session, gemm, extras),
        None => tuning::kept_winner(session, gemm, extras),
    };
    let choice = match preferred {
        Some(choice) => choice,
        None => default_choice(session, gemm, extras, first)?,
    };
    if asked.is_none()
        && let Some(route) = first.filter(|&route| route != choice.route())
    {
        let (wanted, taken) = (route.name(), choice.route().name());
        report::warn(&format!(
            "SHIMFORGE_BLAS_ROUTE={wanted} cannot serve a GEMM; it takes {taken}"
        ));
    }
    Ok(CachedChoice { choice, tuned: first.is_some() || !settings.times_routes() })
}

fn default_choice(
    session: &mut Session,
    gemm: &Gemm,
    extras: &Extras,
    without: Option<Route>,
) -> Result<Choice> {
    if let Some(choice) = ranking::best(session, gemm, extras, without) {
        return Ok(choice);
    }
    // rocBLAS waits for the stream to read scalars from the device, so this comes last.
    let Problem { scalars, c, d, .. } = gemm.problem;
    if scalars == Scalars::Device
        && c == d
        && extras.fusion == Extras::NONE.fusion
        && session.backends().rocblas.is_some()
        && rocblas::supports_directly(&Problem { scalars: Scalars::Host, ..gemm.problem })
    {
        return Ok(Choice::Rocblas(rocblas::Method::DeviceScalars));
    }
    let reason = own::check(session, gemm, extras).err();
    Err(reason.unwrap_or(Error::unsupported("no route serves this GEMM")))
}

impl Choice {
    /// How `route` would run the GEMM, if it can. `rank` picks among hipBLASLt's algorithms.
    fn of(
        route: Route,
        rank: usize,
        session: &mut Session,
        gemm: &Gemm,
        extras: &Extras,
    ) -> Option<Self> {
        match route {
            Route::Hipblaslt => {
                let share = activation::Share::choose(session, gemm, extras)?;
                let plan = hipblaslt::Plan::new(session, &gemm.problem, &share.of(extras), rank)?;
                Some(Self::Hipblaslt(plan, share))
            }
            Route::Rocblas => rocblas::Method::choose(session, gemm, extras).map(Self::Rocblas),
            _ => own::check(session, gemm, extras).ok().map(|()| Self::Own),
        }
    }

    fn route(&self) -> Route {
        match self {
            Self::Hipblaslt(..) => Route::Hipblaslt,
            Self::Rocblas(_) => Route::Rocblas,
            Self::Own => Route::Own,
        }
    }

    fn run(&self, session: &mut Session, gemm: &Gemm, extras: &Extras) -> Outcome {
        session.with_scratch_scope(|session| match self {
            Self::Hipblaslt(plan, share) => plan.run(session, gemm, &share.of(extras)),
            Self::Rocblas(method) => method.run(session, gemm, extras),
            Self::Own => own::run(session, gemm, extras),
        })
    }

    /// Runs the part of the epilogue that [`Choice::run`] left.
    fn finish(&self, session: &mut Session, gemm: &Gemm, extras: &Extras) -> Result<()> {
        match self {
            Self::Hipblaslt(_, share) => share.finish(session, gemm, extras),
            _ => Ok(()),
        }
    }
}
