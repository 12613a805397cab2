//! Decides, for each library that each client imports, how the SDK can serve it.

use std::collections::BTreeMap;

use serde::Serialize;
use shimforge_base::paths;

use super::client::{Evidence, Use};
use super::{Abi, Bridge, Client, Family, Kind, Provided};

/// How many missing symbols a reason names.
const NAMED: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// The SDK's own DLL serves it.
    Match,
    Bridged,
    Ambiguous,
    Refused,
}

#[derive(Debug, Serialize)]
pub struct Decision {
    /// The DLL that the client imports.
    pub name: String,
    pub symbols: usize,
    pub delayed: bool,
    pub abi: Option<Abi>,
    /// Why that is its ABI.
    pub evidence: Option<String>,
    pub verdict: Verdict,
    pub bridge: Option<Kind>,
    pub reason: String,
    /// What to do about a refusal.
    pub hint: Option<String>,
    /// A warning about a difference that the bridge does not translate.
    pub caution: Option<&'static str>,
}

#[derive(Debug, Serialize)]
pub struct Report {
    pub file: String,
    pub runtimes: Vec<String>,
    pub imports: Vec<Decision>,
}

pub struct Plan<'a> {
    pub clients: Vec<Report>,
    /// How each imported DLL name is served. The entries include bridges that are not needed.
    pub names: BTreeMap<&'static str, Bridge<'a>>,
}

/// Why an import cannot be served, and the next step.
struct Refusal(Verdict, String, String);

fn refuse<T>(reason: impl Into<String>, hint: impl Into<String>) -> Result<T, Refusal> {
    Err(Refusal(Verdict::Refused, reason.into(), hint.into()))
}

/// A client's ABI and the reason, if it has one.
type Inferred = Option<(Abi, String)>;

impl<'a> Plan<'a> {
    /// Plans for clients that run in one process. `assumed` is the ABI of those whose imports do
    /// not show one.
    pub fn new(clients: &[Client], provided: &'a Provided, assumed: Option<Abi>) -> Self {
        let mut plan = Self { clients: Vec::new(), names: BTreeMap::new() };
        for client in clients {
            let mut imports = foreign_runtimes(client, provided);
            for used in &client.uses {
                let mut decision = Decision::new(used.name, used.symbols.len(), used.delayed);
                let served = infer(client, used, assumed).and_then(|inferred| {
                    (decision.abi, decision.evidence) = inferred.unzip();
                    serve(client, used, shared_abi(clients, used.name, assumed)?, provided)
                });
                match served {
                    Ok(bridge) => {
                        decision.accept(used, bridge, provided);
                        plan.names.insert(used.name, bridge);
                    }
                    Err(refusal) => decision.refuse(refusal),
                }
                imports.push(decision);
            }
            let runtimes = client.runtimes.iter().map(|(name, _)| name.clone()).collect();
            plan.clients.push(Report { file: paths::show(&client.path), runtimes, imports });
        }
        plan
    }

    /// What cannot be served, each with its client.
    pub fn problems(&self) -> impl Iterator<Item = (&Report, &Decision)> {
        let all = self.clients.iter().flat_map(|it| it.imports.iter().map(move |each| (it, each)));
        all.filter(|(_, decision)| {
            matches!(decision.verdict, Verdict::Ambiguous | Verdict::Refused)
        })
    }
}

impl Decision {
    fn new(name: &str, symbols: usize, delayed: bool) -> Self {
        Self {
            name: name.to_owned(),
            symbols,
            delayed,
            abi: None,
            evidence: None,
            verdict: Verdict::Match,
            bridge: None,
            reason: "the SDK's own DLL serves it".to_owned(),
            hint: None,
            caution: None,
        }
    }

    fn refuse(&mut self, Refusal(verdict, reason, hint): Refusal) {
        (self.verdict, self.reason, self.hint) = (verdict, reason, Some(hint));
    }

    fn accept(&mut self, used: &Use, bridge: Bridge<'_>, provided: &Provided) {
        if !bridge.is_needed() {
            return;
        }
        let Bridge { kind, target, .. } = bridge;
        let how = match (kind, used.changed().count()) {
            (Kind::Forward, _) => "",
            (Kind::ThreeToTwo, _) => ", through its _v2 functions",
            (Kind::TwoToThree, 0) => ", with _v2 stripped",
            (Kind::TwoToThree, _) => ", with the type arguments translated",
        };
        (self.verdict, self.bridge) = (Verdict::Bridged, Some(kind));
        self.reason = format!("a {kind} leads to the SDK's {}{how}", target.name);
        // hipBLASLt took its `lib` prefix with ROCm 7.
        let crosses_majors = used.name.starts_with("lib") != (provided.hip >= Some(7));
        if crosses_majors && used.names().any(|name| name == "hipblasLtMatmulDescSetAttribute") {
            self.caution = Some(
                "matmul attributes 102 and 103 mean other things in ROCm 6 than in 7, and are \
                 passed on unchanged",
            );
        }
    }
}

/// A refusal for each HIP runtime that the client imports and the SDK does not use. One runtime's
/// streams, events and allocations are not valid in another.
fn foreign_runtimes(client: &Client, provided: &Provided) -> Vec<Decision> {
    let Some(ours) = provided.hip else { return Vec::new() };
    let decide = |(name, theirs): &(String, u32)| {
        let sdk = match theirs {
            6 => "use --sdk hip-6.4".to_owned(),
            7 => "use --sdk rocm-7.2".to_owned(),
            other => format!("use an SDK with HIP {other}"),
        };
        let mut decision = Decision::new(name, 0, false);
        decision.refuse(Refusal(
            Verdict::Refused,
            format!(
                "it needs HIP {theirs} and the SDK's libraries need HIP {ours}, which makes two \
                 HIP runtimes in one process"
            ),
            format!("{sdk}, or rebuild the client against this SDK"),
        ));
        decision
    };
    client.runtimes.iter().filter(|(_, major)| *major != ours).map(decide).collect()
}

fn infer(client: &Client, used: &Use, assumed: Option<Abi>) -> Result<Inferred, Refusal> {
    if used.family != Family::Hipblas {
        return Ok(None);
    }
    match (client.evidence(used), assumed) {
        (Evidence::Shows(abi, why), _) => Ok(Some((abi, why))),
        (Evidence::Contradictory(why), _) => refuse(why, "rebuild the client against one SDK"),
        (_, Some(abi)) => Ok(Some((abi, "--client-abi says so".to_owned()))),
        (Evidence::Either, None) => Ok(None),
        (Evidence::Ambiguous(why), None) => Err(Refusal(
            Verdict::Ambiguous,
            why,
            "add --client-abi 2 if it was built with HIP SDK 6, or --client-abi 3 for ROCm 7"
                .to_owned(),
        )),
    }
}

/// The one ABI that a file name must have for all of its clients.
fn shared_abi(
    clients: &[Client],
    name: &str,
    assumed: Option<Abi>,
) -> Result<Option<Abi>, Refusal> {
    let abi_of = |client: &Client| {
        let used = client.uses.iter().find(|used| used.name == name)?;
        Some((infer(client, used, assumed).ok()??.0, paths::show(&client.path)))
    };
    let mut known = clients.iter().filter_map(abi_of);
    let Some((abi, first)) = known.next() else { return Ok(None) };
    match known.find(|(other, _)| *other != abi) {
        None => Ok(Some(abi)),
        Some((other, second)) => refuse(
            format!("{first} needs {abi} and {second} needs {other} under this one name"),
            "if they are separate programs, give each its own --out; else rebuild one of them",
        ),
    }
}

fn serve<'a>(
    client: &Client,
    used: &Use,
    abi: Option<Abi>,
    provided: &'a Provided,
) -> Result<Bridge<'a>, Refusal> {
    if !client.is_x64 {
        return refuse("it is not an x64 file, and AMD's DLLs are", "use the client's x64 build");
    }
    let another_sdk = "use the SDK that the client was built with";
    let Some(target) = provided.serving(used.name, abi) else {
        return refuse(format!("the SDK has no {}", used.family), another_sdk);
    };
    let bridge = Bridge::new(used.name, abi, target);
    let is_match = !bridge.is_needed();
    let depends_on_version = !is_match || abi.is_some();
    if depends_on_version && !target.can_be_bridged() {
        let reason = format!("the SDK's {} has a version that cannot be bridged", target.name);
        return refuse(reason, "use --sdk rocm-7.2 or --sdk hip-6.4");
    }
    if !is_match && used.names().count() < used.symbols.len() {
        return refuse(
            "it imports by ordinal, and ordinals differ from one build of a DLL to the next",
            another_sdk,
        );
    }
    let offered = bridge.exports();
    let missing: Vec<&str> = used.names().filter(|name| !offered.contains_key(*name)).collect();
    if !missing.is_empty() {
        let more = missing.len().saturating_sub(NAMED);
        let more = if more > 0 { format!(" and {more} more") } else { String::new() };
        let named = missing[..missing.len().min(NAMED)].join(", ");
        return refuse(
            format!("the SDK's {} cannot serve {named}{more}", target.name),
            another_sdk,
        );
    }
    Ok(bridge)
}
