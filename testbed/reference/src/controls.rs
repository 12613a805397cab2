//! The counters that a test can read, and the faults that it can inject.

use std::collections::BTreeMap;
use std::io::Write;

use crate::gpu::variable;
use crate::os;

#[derive(Default)]
pub(crate) struct Controls {
    pub counters: Counters,
    pub faults: Faults,
    /// The entry point that holds the runtime's lock.
    pub call: &'static str,
    /// A dry run: kernel launches are logged, and not executed.
    pub dry: bool,
    trace: bool,
}

#[derive(Default)]
pub(crate) struct Counters {
    calls: BTreeMap<&'static str, u64>,
    pub synchronizations: u64,
    pub allocations: u64,
    pub captured_allocations: u64,
}

impl Counters {
    /// How many calls there were of the entry points that `prefix` selects.
    pub(crate) fn calls(&self, prefix: &str) -> u64 {
        self.calls.iter().filter(|(name, _)| selects(prefix, name)).map(|(_, n)| n).sum()
    }
}

#[derive(Default)]
pub(crate) struct Faults {
    pub no_algorithms: bool,
    pub wrong_numbers: bool,
    hang_at_exit: bool,
    chatter: bool,
    /// How many more allocations succeed, if not all.
    memory_for: Option<u32>,
    /// What to do, and the prefix of the entry points to do it in. `None` means at any kernel.
    triggers: Vec<(Action, Option<String>)>,
}

#[derive(Clone, Copy)]
enum Action {
    Crash,
    Hang,
    Fail,
}

impl Faults {
    pub(crate) fn parse(list: &str) -> Option<Self> {
        let mut faults = Self::default();
        for item in list.split(',').map(str::trim).filter(|item| !item.is_empty()) {
            let (name, prefix) = match item.split_once(':') {
                Some((name, prefix)) => (name, Some(prefix.to_owned())),
                None => (item, None),
            };
            match (name, &prefix) {
                ("no-algorithms", None) => faults.no_algorithms = true,
                ("wrong-numbers", None) => faults.wrong_numbers = true,
                ("hang-at-exit", None) => faults.hang_at_exit = true,
                ("chatter", None) => faults.chatter = true,
                ("memory-for", Some(count)) if count.parse::<u32>().is_ok() => {
                    faults.memory_for = count.parse().ok();
                }
                ("crash", _) => faults.triggers.push((Action::Crash, prefix)),
                ("hang", _) => faults.triggers.push((Action::Hang, prefix)),
                ("fail", Some(_)) => faults.triggers.push((Action::Fail, prefix)),
                _ => {
                    report!(
                        "`{item}` is no fault; choose from no-algorithms, wrong-numbers, chatter, \
                         hang-at-exit, memory-for:COUNT, crash[:PREFIX], hang[:PREFIX] and fail:PREFIX"
                    );
                    return None;
                }
            }
        }
        if faults.hang_at_exit {
            os::at_exit(hang);
        }
        Some(faults)
    }

    pub(crate) fn grants_memory(&mut self) -> bool {
        let granted = self.memory_for != Some(0);
        self.memory_for = self.memory_for.map(|left| left.saturating_sub(1));
        granted
    }

    /// Acts on the triggers that `matches` picks. True if the call should fail.
    fn fire(&self, matches: impl Fn(Option<&str>) -> bool) -> bool {
        let mut fail = false;
        for (action, _) in self.triggers.iter().filter(|(_, prefix)| matches(prefix.as_deref())) {
            match action {
                Action::Crash => std::process::abort(),
                Action::Hang => hang(),
                Action::Fail => fail = true,
            }
        }
        fail
    }
}

/// Whether `prefix` matches `name`. With a final `$`, it must match the whole name.
fn selects(prefix: &str, name: &str) -> bool {
    prefix.strip_suffix('$').map_or(name.starts_with(prefix), |whole| name == whole)
}

extern "C" fn hang() {
    loop {
        std::thread::sleep(std::time::Duration::from_secs(3600));
    }
}

impl Controls {
    pub(crate) fn from_environment() -> Self {
        let list = variable("SHIMFORGE_REFERENCE_FAULT").unwrap_or_default();
        // Ignoring a misspelt fault would let the test that asked for it pass without testing
        // anything.
        let faults = Faults::parse(&list).unwrap_or_else(|| std::process::abort());
        let is_on = |name| variable(name).is_some_and(|value| value.trim() != "0");
        let [dry, trace] = ["SHIMFORGE_REFERENCE_DRY", "SHIMFORGE_REFERENCE_TRACE"].map(is_on);
        Self { faults, dry, trace, ..Self::default() }
    }

    /// Notes the start of a call. True if a test wants it to fail.
    pub(crate) fn refuses_call(&mut self, name: &'static str) -> bool {
        self.call = name;
        *self.counters.calls.entry(name).or_default() += 1;
        if self.trace {
            report!("{name}");
        }
        self.faults.fire(|prefix| prefix.is_some_and(|prefix| selects(prefix, name)))
    }

    /// Notes that the host waits.
    pub(crate) fn waiting(&mut self, what: &str) {
        self.counters.synchronizations += 1;
        if self.trace {
            report!("waits for {what}");
        }
    }

    /// Notes the launch of a kernel, be it a library's or a module's.
    pub(crate) fn launching(&self, description: &str) {
        if self.dry || self.trace {
            report!("launch {description}");
        }
        self.faults.fire(|prefix| prefix.is_none());
        if self.faults.chatter {
            // No line end, as a kernel's printf may leave none.
            let mut stdout = std::io::stdout();
            let _ = write!(stdout, "printf from {}...", self.call).and_then(|()| stdout.flush());
        }
    }
}
