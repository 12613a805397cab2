//! Whether an application's kernels come as PTX, which is the only form that ZLUDA runs.

use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;
use shimforge_base::finding::Severity;
use shimforge_base::parallel;
use shimforge_binary::fat_binary::Census;
use shimforge_binary::loader::Module;
use shimforge_model::libraries;

use super::{Context, Judgement};
use crate::app::{Application, Client, lower_name};

/// One client, for the report.
#[derive(Serialize)]
pub(super) struct Row {
    pub name: String,
    pub title: String,
    pub layout: &'static str,
    /// The major version of CUDA that it was built for.
    pub cuda: Option<u32>,
    /// Those of its files that have fat binaries.
    pub kernels: Vec<Kernels>,
}

#[derive(Serialize)]
pub(super) struct Kernels {
    pub path: PathBuf,
    #[serde(flatten)]
    pub census: Census,
}

impl Row {
    pub(super) fn sum(&self, count: impl Fn(&Census) -> usize) -> usize {
        self.kernels.iter().map(|it| count(&it.census)).sum()
    }

    fn lacking(&self) -> usize {
        self.sum(lacking)
    }

    fn is_mostly_ptx(&self) -> bool {
        self.lacking() <= self.sum(|it| it.with_ptx)
    }
}

/// A file that loads its kernels itself may have the PTX of each in another fat binary.
fn lacking(census: &Census) -> usize {
    if census.registered || census.with_ptx == 0 { census.lost } else { 0 }
}

fn read(files: &[PathBuf]) -> Result<Vec<Kernels>> {
    let read = |path: &PathBuf| Ok(Kernels { path: path.clone(), census: Census::read(path)? });
    let mut all = parallel::try_map(files, read)?;
    all.retain(|it| it.census.fat_binaries > 0);
    Ok(all)
}

pub(super) fn judge(
    application: &Application,
    modules: &[&Module],
    context: &Context,
    judgement: &mut Judgement,
) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for (part, client) in application.clients_by_part() {
        let files = Vec::from_iter(client.binaries.iter().map(|binary| binary.path.clone()));
        let (name, title, layout) =
            (client.name.clone(), client.title().to_owned(), part.describe());
        rows.push(Row {
            name,
            title,
            layout,
            cuda: client.cuda().map(|it| it.major),
            kernels: read(&files)?,
        });
    }
    let clients = Vec::from_iter(application.clients_by_part().zip(&rows));
    for &((part, client), row) in clients.iter().filter(|(_, row)| row.lacking() > 0) {
        // A program may carry several builds of one client, or extras that it can do without.
        let stands_in = |((_, other), row): &((_, &Client), &Row)| {
            let has_code = row.sum(|it| it.with_ptx) > 0 || other.known.is_some();
            let is_main = other.known.is_some_and(|known| known.whole);
            has_code
                && row.is_mostly_ptx()
                && (client.known.is_none() || other.known == client.known || is_main)
        };
        let (title, lacking, total) =
            (client.title(), row.lacking(), row.sum(|it| it.fat_binaries));
        let without = total - row.sum(|it| it.with_ptx);
        let next = match client.known {
            _ if row.sum(|it| it.damaged) == lacking => "reinstall it, since its file is damaged",
            Some(known) => &known.with_ptx,
            None => {
                "get a build that has PTX, as nvcc makes with -gencode \
                 arch=compute_86,code=compute_86"
            }
        };
        let evidence = row.kernels.iter().filter(|it| self::lacking(&it.census) > 0).map(
            |Kernels { path, census }| {
                let damaged = (census.damaged > 0)
                    .then(|| format!(", of which {} are damaged", census.damaged));
                format!(
                    "{}: {} hold kernels and no PTX{}",
                    path.display(),
                    census.lost,
                    damaged.unwrap_or_default()
                )
            },
        );
        let is_inner = part.root != application.scan.root;
        let place = if is_inner { format!(" in {}", part.root.display()) } else { String::new() };
        let message = format!(
            "{without} of {title}'s {total} fat binaries{place} have no PTX, and ZLUDA runs \
             nothing else"
        );
        let finding = |severity: Severity| severity.finding("no-ptx", message, next).with(evidence);
        match row.is_mostly_ptx() {
            true => judgement.lose(
                finding(Severity::Warning),
                format!("the kernels in {lacking} of {title}'s {total} fat binaries"),
            ),
            false if clients.iter().any(stands_in) => judgement.lose(
                finding(Severity::Warning),
                format!("{}{place}, which has no PTX", client.name),
            ),
            false => judgement.add(finding(Severity::Fault)),
        }
    }

    let needs = Vec::from_iter(application.clients().flat_map(|it| it.needs(context.catalogue)));
    let stays_nvidias = |name: String| {
        needs.iter().any(|need| need.dll == name)
            && context.catalogue.library_of(&name).is_none()
            && libraries::injected_as(&name).is_none()
    };
    let libraries =
        modules.iter().map(|it| it.path.clone()).filter(|path| stays_nvidias(lower_name(path)));
    for Kernels { path, census } in read(&Vec::from_iter(libraries))? {
        if census.with_ptx == 0 && census.lost > 0 {
            let message = format!(
                "NVIDIA's {} has no PTX, and the stack does not replace it",
                path.display()
            );
            let finding =
                Severity::Warning.finding("no-ptx", message, "avoid the features that use it");
            judgement.lose(finding, format!("whatever calls {}", lower_name(&path)));
        }
    }
    Ok(rows)
}
