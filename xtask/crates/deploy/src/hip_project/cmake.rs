//! Configures and builds a CMake project with the SDK's clang.

use std::collections::BTreeMap;
use std::env::consts::EXE_SUFFIX;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use shimforge_base::digest::Sha256;
use shimforge_base::error::{Advise, usage};
use shimforge_base::files::Lock;
use shimforge_base::owned::seal;
use shimforge_base::step::Steps;
use shimforge_base::{files, owned, paths, process, ui};
use shimforge_build::preflight;
use shimforge_build::preflight::{Llvm, Msvc, Need};
use shimforge_model::sdk::Sdk;
use shimforge_model::settings::Settings;

use super::arguments::{Arguments, TARGET_LISTS};
use super::worker::{self, Job};
use super::{Environment, toolset, with_slashes};

/// CMake reads these only when it first configures a build folder, so changing one needs a new
/// folder.
const FIXED_FOR_A_FOLDER: [&str; 5] = [
    "CMAKE_C_COMPILER",
    "CMAKE_CXX_COMPILER",
    "CMAKE_HIP_COMPILER",
    "CMAKE_RC_COMPILER",
    "CMAKE_TOOLCHAIN_FILE",
];

/// The programs that a build runs.
struct Tools {
    cmake: PathBuf,
    ninja: PathBuf,
    clang: PathBuf,
    clang_cxx: PathBuf,
    rc: Option<PathBuf>,
    msvc: Option<Msvc>,
}

/// A build that is ready to run.
pub struct Build {
    pub job: Job,
    pub install_prefix: String,
    pub targets: Vec<String>,
    env: Vec<(OsString, OsString)>,
}

impl Build {
    /// Prepares a build. `msvc` names a toolset, in place of the search for one that works.
    pub fn plan(
        settings: &Settings,
        sdk: Option<&Sdk>,
        source: &Path,
        given: &[String],
        msvc: Option<&str>,
    ) -> Result<Self> {
        let arguments = Arguments::parse(given)?;
        let tools = Tools::find(settings, sdk, msvc)?;
        let environment = Environment::new(sdk, Some(&tools.clang), &settings.gfx)?;
        let listed = TARGET_LISTS.iter().find_map(|name| arguments.value(name));
        let targets: Vec<String> = match listed {
            Some(list) => list.split(';').filter(|it| !it.is_empty()).map(Into::into).collect(),
            None => settings.gfx.iter().map(ToString::to_string).collect(),
        };
        let mut defines = tools.defines(sdk)?;
        defines.extend(TARGET_LISTS.map(|name| (name.to_owned(), targets.join(";"))));

        let value = |name| arguments.value(name).or(defines.get(name).map(String::as_str));
        let compilers = format!(
            "{:?} {} {:?} {:?}",
            FIXED_FOR_A_FOLDER.map(value),
            preflight::version(&tools.clang, "--version")?,
            sdk.map(|sdk| (&sdk.root, sdk.version)),
            tools.msvc.as_ref().map(|msvc| &msvc.toolset),
        );
        let folder = folder_for(&settings.out.join("cmake"), source, &compilers);
        let own_prefix = with_slashes(&folder.join("install"))?;
        let install_prefix = value("CMAKE_INSTALL_PREFIX").unwrap_or(&own_prefix).to_owned();
        defines.insert("CMAKE_INSTALL_PREFIX".to_owned(), own_prefix);

        let mut env = tools.msvc.as_ref().map(|msvc| msvc.env.clone()).unwrap_or_default();
        let of_msvc = |name: &str| tools.msvc.as_ref()?.variable(name);
        let resolved = environment.resolve(|name| of_msvc(name).or(std::env::var_os(name)));
        let resolved = resolved.hint("move the SDK to a folder without that character")?;
        env.extend(resolved.into_iter().map(|(name, value)| (name.into(), value)));
        env.push(("CMAKE".into(), tools.cmake.into()));
        let job = Job {
            schema_version: worker::VERSION,
            source: source.to_owned(),
            folder,
            clang: tools.clang,
            msvc: tools.msvc.map(|msvc| msvc.version),
            build_type: arguments.value("CMAKE_BUILD_TYPE").unwrap_or("Release").to_owned(),
            defines,
            arguments: arguments.words,
        };
        Ok(Self { job, install_prefix, targets, env })
    }

    pub fn build_dir(&self) -> PathBuf {
        self.job.folder.join("build")
    }

    pub fn log(&self) -> PathBuf {
        self.job.folder.join("build.log")
    }

    pub fn run(&self, install: bool) -> Result<()> {
        let folder = &self.job.folder;
        let _lock = Lock::acquire(&folder.join("lock"), &paths::show(folder))?;
        // CMake's cache keeps settings that are no longer given, and failed searches, so it is
        // removed when the job changes. Ninja still keeps each object whose command is the same.
        let (record, json) = (folder.join("job.json"), files::to_json(&self.job)?);
        let same = std::fs::read_to_string(&record).is_ok_and(|last| last == json);
        let (cache, cache_hash) =
            (self.build_dir().join("CMakeCache.txt"), folder.join("cache.sha256"));
        let hash = || Sha256::of_file(&cache).ok().map(|sha256| sha256.to_string());
        let mut is_edited = cache.exists() && hash() != std::fs::read_to_string(&cache_hash).ok();
        if !same || !self.build_dir().join("build.ninja").exists() {
            if std::mem::take(&mut is_edited) {
                let kept = paths::show(&owned::set_aside(&cache)?);
                ui::note(format_args!("the earlier CMakeCache.txt is now {kept}"));
            }
            files::remove(&cache)?;
            files::write_atomic(&record, json)?;
        }
        let mut args = vec!["cmake-worker".into(), record.into_os_string()];
        args.extend(install.then(|| "--install".into()));
        let worker = duct::cmd(std::env::current_exe().context("cannot find this program")?, args);
        // If a variable is set twice, duct keeps the first value, so the order is reversed.
        let worker = self.env.iter().rev().fold(worker, |it, (name, value)| it.env(name, value));
        let _sealed = seal::Log::start(&self.log())?;
        let built = process::logged("the CMake build", &worker, &self.log());
        let ours = hash().filter(|_| !is_edited);
        built.and(ours.map_or(Ok(()), |hash| files::write_atomic(&cache_hash, hash)))
    }
}

/// A project has one folder for each set of compilers.
fn folder_for(parent: &Path, source: &Path, compilers: &str) -> PathBuf {
    let name = source.file_name().unwrap_or_default().to_string_lossy();
    let name: String = name.chars().filter(char::is_ascii_alphanumeric).take(16).collect();
    let digest = |text: &[u8], digits| Sha256::of(text).short()[..digits].to_owned();
    let project = format!("{name}-{}-", digest(source.as_os_str().as_encoded_bytes(), 6));
    let folder = parent.join(format!("{project}{}", digest(compilers.as_bytes(), 6)));
    if !folder.exists() && files::children(parent).iter().any(|it| it.0.starts_with(&project)) {
        ui::status("Starting", "a new build folder: the compiler or the SDK changed");
    }
    folder
}

impl Tools {
    fn find(settings: &Settings, sdk: Option<&Sdk>, msvc: Option<&str>) -> Result<Self> {
        if msvc.is_some() && !cfg!(windows) {
            return Err(usage("--msvc applies only on Windows", "leave it out"));
        }
        let of_sdk = sdk.and_then(runnable_clang);
        let mut needs = Need::CMAKE.to_vec();
        needs.extend(cfg!(windows).then_some(Need::Msvc));
        needs.extend(if of_sdk.is_none() { &Need::LLVM[..] } else { &[] });
        preflight::ensure(settings.tools(), None, &needs)?;
        let clang = match of_sdk {
            Some(clang) => clang,
            None => {
                let clang = Llvm::find(&settings.config, None)?.tool("clang")?;
                let why = sdk.map_or("there is no SDK", |_| "the SDK has no clang that runs here");
                ui::note(format_args!("{why}, so {} compiles the project", clang.display()));
                clang
            }
        };
        let choose = || -> Result<Msvc> {
            let toolsets = Msvc::find()?.choices();
            let chosen = match msvc {
                Some(version) => toolset::named(&toolsets, version)?,
                None => {
                    toolset::working(&toolsets, &clang, sdk, &Steps::under(&settings.cache.dir))?
                }
            };
            ui::status("Using", format_args!("MSVC {}", chosen.version));
            Ok(chosen.clone())
        };
        let msvc = cfg!(windows).then(choose).transpose()?;
        let rc = msvc.as_ref().and_then(toolset::resource_compiler);
        let on_path = || cfg!(windows).then(|| which::which("rc").ok()).flatten();
        let rc = rc.or_else(on_path).or_else(|| beside(&clang, "llvm-rc").ok());
        if cfg!(windows) && rc.is_none() {
            ui::warn("there is no rc.exe; add the Windows SDK in the Visual Studio Installer");
        }
        Ok(Self {
            cmake: preflight::program(&settings.config, "cmake")?,
            ninja: preflight::program(&settings.config, "ninja")?,
            clang_cxx: beside(&clang, "clang++").hint("install or fetch the SDK again")?,
            clang,
            rc,
            msvc,
        })
    }

    fn defines(&self, sdk: Option<&Sdk>) -> Result<BTreeMap<String, String>> {
        let root = sdk.map(|sdk| &sdk.root);
        let paths = [
            ("CMAKE_MAKE_PROGRAM", Some(&self.ninja)),
            ("CMAKE_C_COMPILER", Some(&self.clang)),
            ("CMAKE_CXX_COMPILER", Some(&self.clang_cxx)),
            ("CMAKE_HIP_COMPILER", Some(&self.clang_cxx)),
            ("CMAKE_RC_COMPILER", self.rc.as_ref()),
            // CMake would otherwise take the ROCm root from clang's messages, or ask `hipconfig`.
            ("CMAKE_HIP_COMPILER_ROCM_ROOT", root),
            ("ROCM_PATH", root),
        ];
        // CMake 4 refuses a project whose minimum version is below 3.5, as in some of CTranslate2's
        // submodules.
        let mut defines = BTreeMap::from([("CMAKE_POLICY_VERSION_MINIMUM".into(), "3.5".into())]);
        for (name, path) in paths {
            let path = path.map(|path| with_slashes(path)).transpose()?;
            defines.extend(path.map(|path| (name.to_owned(), path)));
        }
        Ok(defines)
    }
}

/// The SDK's clang, unless it is for another system. Linux may start a Windows program through
/// Wine, but CMake could not use it.
fn runnable_clang(sdk: &Sdk) -> Option<PathBuf> {
    let listed = sdk.clang.clone()?;
    let is_foreign =
        |path: &Path| !cfg!(windows) && shimforge_binary::pe::Image::read(path).is_ok();
    let runs = |path: &PathBuf| !is_foreign(path) && preflight::version(path, "--version").is_ok();
    [listed.with_file_name(format!("clang{EXE_SUFFIX}")), listed].into_iter().find(runs)
}

/// Another program of the same LLVM: beside `clang`, or beside what that links to.
fn beside(clang: &Path, name: &str) -> Result<PathBuf> {
    let sibling = |clang: &Path| {
        let is_exe = clang.extension().is_some_and(|it| it.eq_ignore_ascii_case("exe"));
        clang.with_file_name(format!("{name}{}", if is_exe { ".exe" } else { "" }))
    };
    let places = [Some(sibling(clang)), dunce::canonicalize(clang).ok().map(|it| sibling(&it))];
    let found = places.into_iter().flatten().find(|path| path.is_file());
    found.with_context(|| format!("there is no {name} beside {}", clang.display()))
}
