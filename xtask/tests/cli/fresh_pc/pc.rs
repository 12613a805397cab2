//! A Wine prefix of its own that emulates a Windows PC. Each of its programs is `relay.c`, which has
//! this process do the work.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, LazyLock, Mutex};

use shimforge_base::files;

use super::programs;
use crate::support::stand_ins::compile;
use crate::support::{Outcome, Sandbox};

pub(super) static RELAY: LazyLock<Vec<u8>> =
    LazyLock::new(|| compile(include_str!("relay.c"), &["-municode", "-lws2_32"]));

/// One run of a program, with its paths as this host knows them.
pub(super) struct Call {
    pub program: PathBuf,
    pub dir: PathBuf,
    pub args: Vec<String>,
    /// By their names in upper case.
    pub env: BTreeMap<String, String>,
}

impl Call {
    pub(super) fn name(&self) -> &str {
        self.program.file_stem().unwrap().to_str().unwrap()
    }

    pub(super) fn has(&self, arg: &str) -> bool {
        self.args.iter().any(|given| given == arg)
    }

    /// Whether a child of this program would find `name`.
    pub(super) fn finds(&self, name: &str) -> bool {
        let mut folders = self.env["PATH"].split(';');
        folders.any(|folder| Path::new(folder).join(format!("{name}.exe")).is_file())
    }
}

/// What the programs share.
pub(super) struct Machine {
    pub sandbox: Sandbox,
    /// Every call so far, as `name arg…`.
    pub calls: Mutex<Vec<String>>,
    user_path: Mutex<Vec<String>>,
}

impl Machine {
    /// A path on drive C.
    pub(super) fn c(&self, relative: &str) -> PathBuf {
        self.sandbox.path("wine/drive_c").join(relative)
    }

    /// Puts programs in a folder. They report `version`, if they have one.
    pub(super) fn put(&self, folder: &Path, names: &str, version: &str) {
        for name in names.split(' ') {
            files::write(&folder.join(format!("{name}.exe")), &*RELAY).unwrap();
        }
        files::write(&folder.join("version"), version).unwrap();
    }

    pub(super) fn register(&self, key: &str, name: &str, value: &str) {
        let (mut reg, kind) =
            (self.wine(), if name == "Path" { "REG_EXPAND_SZ" } else { "REG_SZ" });
        reg.args(["reg", "add", key, "/v", name, "/t", kind, "/d", value, "/f"]);
        reg.args(key.starts_with(r"HKLM\SOFTWARE").then_some("/reg:32"));
        assert!(reg.stdout(Stdio::null()).stderr(Stdio::null()).status().unwrap().success());
    }

    /// As an installer does it: in the registry, and for no process that is running.
    pub(super) fn add_to_path(&self, folder: &str) {
        let mut path = self.user_path.lock().unwrap();
        path.push(folder.to_owned());
        self.register(r"HKCU\Environment", "Path", &path.join(";"));
    }

    fn wine(&self) -> Command {
        let mut wine = shimforge_testkit::wine();
        wine.env("WINEPREFIX", self.sandbox.path("wine"));
        wine
    }

    fn server(&self, argument: &str) {
        let mut server = Command::new("wineserver");
        server.arg(argument).env("WINEPREFIX", self.sandbox.path("wine"));
        server.stdout(Stdio::null()).stderr(Stdio::null()).status().unwrap();
    }

    fn host_text(&self, text: &str) -> String {
        let c = self.c("").display().to_string();
        match ["Z:\\", "C:\\", "Z:/"].iter().any(|drive| text.contains(drive)) {
            true => {
                text.replace('\\', "/").replace("/Z:/", "/").replace("Z:/", "/").replace("C:/", &c)
            }
            false => text.to_owned(),
        }
    }

    fn answer(&self, mut stream: TcpStream) {
        let mut request = String::new();
        stream.read_to_string(&mut request).unwrap();
        let mut fields = request.split_terminator('\0').map(|field| self.host_text(field));
        let [program, dir, count] = std::array::from_fn(|_| fields.next().unwrap());
        let args: Vec<String> = fields.by_ref().take(count.parse().unwrap()).collect();
        let variable =
            |entry: String| entry.split_once('=').map(|it| (it.0.to_uppercase(), it.1.into()));
        let call = Call {
            program: program.into(),
            dir: dir.into(),
            args,
            env: fields.filter_map(variable).collect(),
        };
        self.calls.lock().unwrap().push(format!("{} {}", call.name(), call.args.join(" ")));
        let (status, output) = programs::run(self, &call);
        stream.write_all(&[&status.to_le_bytes()[..], &output].concat()).unwrap();
    }
}

pub(super) struct Pc {
    machine: Arc<Machine>,
    listener: TcpListener,
}

impl std::ops::Deref for Pc {
    type Target = Machine;

    fn deref(&self) -> &Machine {
        &self.machine
    }
}

impl Pc {
    /// Windows with rustup and this Rust, winget, and the `python.exe` that only opens the Store.
    pub(super) fn with_rust(release: &str) -> Self {
        let machine = Machine {
            sandbox: Sandbox::new(),
            calls: Mutex::default(),
            user_path: Mutex::default(),
        };
        let shared = shimforge_testkit::wine();
        let shared =
            Path::new(shared.get_envs().find(|it| it.0 == "WINEPREFIX").unwrap().1.unwrap());
        let prefix = machine.sandbox.path("wine");
        for name in ["system.reg", "user.reg", "userdef.reg", ".update-timestamp"] {
            files::copy(&shared.join(name), &prefix.join(name)).unwrap();
        }
        for folder in ["dosdevices", "drive_c/ProgramData"] {
            files::create_dir(&prefix.join(folder)).unwrap();
        }
        symlink(shared.join("drive_c/windows"), machine.c("windows")).unwrap();
        symlink("../drive_c", prefix.join("dosdevices/c:")).unwrap();
        symlink("/", prefix.join("dosdevices/z:")).unwrap();
        machine.server("-p120");
        machine.put(&machine.c("rustup/stable"), "cargo rustc", release);
        machine.put(&machine.c("cargo"), "rustup", "");
        machine.put(&machine.c("WindowsApps"), "winget python python3", "store");
        machine.add_to_path(r"C:\cargo;C:\WindowsApps");

        let pc =
            Self { machine: machine.into(), listener: TcpListener::bind("127.0.0.1:0").unwrap() };
        let (machine, listener) = (Arc::downgrade(&pc.machine), pc.listener.try_clone().unwrap());
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let Some(machine) = machine.upgrade() else { return };
                std::thread::spawn(move || machine.answer(stream));
            }
        });
        pc
    }

    /// The tool, as `cargo xtask` starts it in a new terminal.
    pub(super) fn tool(&self, args: &[&str]) -> Command {
        let mut tool = self.sandbox.tool(args);
        tool.env("WINEPREFIX", self.sandbox.path("wine"))
            .env("CARGO", r"C:\rustup\stable\cargo.exe");
        tool.env("SHIMFORGE_HOME", r"C:\home").env("SHIMFORGE_WORK", r"C:\work");
        for name in ["RUSTC", "SHIMFORGE_CLANG", "CC", "CXX", "CXXFLAGS"] {
            tool.env_remove(name);
        }
        tool.env("STAND_IN_PORT", self.listener.local_addr().unwrap().port().to_string());
        tool
    }

    pub(super) fn run(&self, args: &[&str]) -> Outcome {
        Outcome::of(&mut self.tool(args))
    }

    /// The ids that winget was asked for, in order.
    pub(super) fn installed(&self) -> Vec<String> {
        let calls = self.calls.lock().unwrap();
        let id = |call: &String| Some(call.split_once("--id ")?.1.split(' ').next()?.to_owned());
        calls.iter().filter_map(id).collect()
    }
}

impl Drop for Pc {
    fn drop(&mut self) {
        self.server("-k");
        self.server("-w");
    }
}
