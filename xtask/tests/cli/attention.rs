//! PyTorch's memory-efficient attention is off under `run` and after `install`.

use std::path::{Path, PathBuf};
use std::process::Command;

use shimforge_base::files;
use shimforge_testkit::linux_stack;

use crate::install::{snapshot, write_stack};
use crate::support::{Outcome, Sandbox, run_in};

const WANTED: &str = "SHIMFORGE_MEM_EFFICIENT_SDP";
const SHOW: &str = "import torch; print(torch.backends.cuda.mem_efficient_sdp_enabled())";
const STAND_IN: &str = "\
import os, types
on = [True]
version = types.SimpleNamespace(hip=os.environ.get('STAND_IN_HIP'))
backends = types.SimpleNamespace(cuda=types.SimpleNamespace(
    enable_mem_efficient_sdp=on.append, mem_efficient_sdp_enabled=lambda: on[-1]))
";
/// Prints the setting, and that of a worker, with all that Python sets up for a program.
const PROGRAM: &str = "\
import multiprocessing, sys
def show():
    import torch
    print(torch.backends.cuda.mem_efficient_sdp_enabled(), flush=True)
if __name__ == '__main__':
    print(sys.argv, sys.path, globals().get('__file__'), file=sys.stderr)
    show()
    worker = multiprocessing.get_context('spawn').Process(target=show)
    worker.start()
    worker.join()
    sys.exit(7)
";

/// A virtual environment, `env`, with a stand-in for torch. Returns its `site-packages` too.
fn environment() -> (Sandbox, PathBuf) {
    let sandbox = Sandbox::new();
    run_in(&sandbox.path(""), "python3", &["-m", "venv", "--without-pip", "env"]);
    let packages = files::children(&sandbox.path("env/lib")).remove(0).1.join("site-packages");
    files::write(&packages.join("torch/__init__.py"), STAND_IN).unwrap();
    files::write(&packages.join("torch/lib/libtorch.so"), "").unwrap();
    (sandbox, packages)
}

fn under_run(sandbox: &Sandbox, python: &Path, args: &[&str]) -> Command {
    let mut tool = sandbox.tool(&["run", "--out", linux_stack().to_str().unwrap(), "--"]);
    tool.arg(python).args(args).env("SHIMFORGE_HOME", sandbox.path("home")).env_remove(WANTED);
    tool
}

fn alone(sandbox: &Sandbox, python: &Path, args: &[&str]) -> Command {
    let mut command = Command::new(python);
    command.args(args).current_dir(sandbox.path("")).env_remove(WANTED);
    command
}

#[track_caller]
fn printed(command: &mut Command) -> String {
    Outcome::of(command).succeeds().stdout.trim().to_owned()
}

/// `start` gives a command for Python with these arguments, and with the hook.
fn is_off_unless_asked_for(start: impl Fn(&[&str]) -> Command) {
    let code = |code: &str| start(&["-B", "-c", code]);
    assert_eq!(printed(&mut code(SHOW)), "False");
    assert_eq!(printed(code(SHOW).env(WANTED, "1")), "True");
    let enable = "import torch; torch.backends.cuda.enable_mem_efficient_sdp(True)";
    assert_eq!(printed(&mut code(&format!("{enable}; {SHOW}"))), "True");
    // Libraries ask whether torch is there long before they import it.
    let asks =
        "import importlib.util as u, sys; u.find_spec('torch'); print('torch' in sys.modules)";
    assert_eq!(printed(&mut code(&format!("{asks}; {SHOW}"))), "False\nFalse");
    let child =
        format!("import subprocess, sys; subprocess.run([sys.executable, '-Bc', {SHOW:?}])");
    assert_eq!(printed(&mut code(&child)), "False");
}

#[test]
fn under_run_it_is_off_and_the_environment_keeps_its_files_and_its_sitecustomize() {
    let (sandbox, _) = environment();
    let python = sandbox.path("env/bin/python");
    let before = snapshot(&sandbox, "env");
    is_off_unless_asked_for(|args| under_run(&sandbox, &python, args));
    let run = |code: &str| under_run(&sandbox, &python, &["-B", "-c", code]);
    assert_eq!(printed(run(SHOW).env("STAND_IN_HIP", "7.2")), "True");
    assert!(snapshot(&sandbox, "env") == before);

    sandbox.write("mine/sitecustomize.py", "import torch; MINE = 1");
    let mut mine = run(&format!("import sitecustomize as it; print(it.MINE); {SHOW}"));
    assert_eq!(printed(mine.env("PYTHONPATH", sandbox.path("mine"))), "1\nFalse");
}

#[test]
fn a_python_that_ignores_variables_gets_the_hook_and_runs_its_program_as_usual() {
    let (sandbox, packages) = environment();
    sandbox.write("app/main.py", PROGRAM);
    files::write(&packages.join("module.py"), PROGRAM).unwrap();
    let compare = |python: &Path, args: &[&str], settings: &str| {
        let usual = Outcome::of(&mut alone(&sandbox, python, args));
        let hooked = Outcome::of(&mut under_run(&sandbox, python, args));
        assert!(usual.stdout.starts_with("True") && hooked.code == usual.code, "{usual}{hooked}");
        assert_eq!(hooked.stdout, settings, "{hooked}");
        hooked.says(usual.stderr.lines().next().unwrap());
    };
    let (python, both) = (sandbox.path("env/bin/python"), "False\nFalse\n");
    compare(&python, &["-s", "app/main.py"], both);
    compare(&python, &["-I", "-W", "ignore", "app/main.py", "-c", "a b"], both);
    compare(&python, &["-uE", "-Xutf8", "--", "app/main.py"], both);
    compare(&python, &["-Em", "module", "-I"], both);
    let code = format!("import sys; print(sys.argv, sys.path, file=sys.stderr); {SHOW}");
    compare(&python, &["-Ec", &code, "x"], "False\n");
    sandbox.write("folder/__main__.py", &code);
    compare(&python, &["-I", "folder"], "False\n");

    // From version 3.11, a `._pth` file works on Linux as in Windows' embedded Python.
    let path =
        printed(&mut alone(&sandbox, &python, &["-Ic", "import sys; print(*sys.path, sep='\\n')"]));
    sandbox.write("env/bin/python._pth", path);
    compare(&python, &["app/main.py"], both);
}

#[test]
fn run_names_an_embedded_python_that_it_cannot_reach() {
    let sandbox = Sandbox::new();
    for file in ["python.exe", "python312._pth", "Lib/site-packages/torch/lib/a.dll"] {
        sandbox.write(&format!("app/python_embeded/{file}"), "");
    }
    let batch = sandbox.write("app/start.bat", "");
    let finding = shimforge_deploy::hooks::out_of_reach(&batch).unwrap();
    assert!(finding.next.contains("python_embeded"), "{finding}");
    write_stack(&sandbox, &["a.dll"], "1");
    sandbox.run(&["install", "app/python_embeded"]).succeeds();
    assert!(shimforge_deploy::hooks::out_of_reach(&batch).is_none());
}

#[test]
fn after_install_it_is_off_until_uninstall() {
    let (sandbox, packages) = environment();
    let (python, before) = (sandbox.path("env/bin/python"), snapshot(&sandbox, "env"));
    write_stack(&sandbox, &["a.dll"], "1");
    sandbox.run(&["install", "env"]).succeeds();
    is_off_unless_asked_for(|args| alone(&sandbox, &python, args));
    let show = |flags| alone(&sandbox, &python, &[flags, SHOW]);
    assert_eq!(printed(&mut show("-BIc")), "False");
    assert_eq!(printed(show("-Bc").env("STAND_IN_HIP", "7.2")), "True");
    assert_eq!(printed(&mut under_run(&sandbox, &python, &["-Bc", SHOW])), "False");

    let hook = packages.join(shimforge_deploy::hooks::ATTENTION_PTH);
    files::remove(&hook).unwrap();
    sandbox.run(&["install", "--check", "env"]).exits(1).says("attention");
    sandbox.run(&["install", "env"]).succeeds();
    sandbox.run(&["uninstall", "env"]).succeeds();
    assert!(snapshot(&sandbox, "env") == before);
    assert_eq!(printed(&mut show("-Bc")), "True");

    sandbox.run(&["install", "env"]).succeeds();
    files::write(&hook, "# mine").unwrap();
    sandbox.run(&["install", "env"]).exits(1).says("is in the way");
    sandbox.run(&["uninstall", "env"]).exits(1).says("changed since it was installed");
    assert_eq!(files::read(&hook).unwrap(), b"# mine");
}

#[test]
#[ignore = "needs a Python that has torch, in SHIMFORGE_TEST_TORCH_PYTHON"]
fn pytorch_itself_shows_the_setting() {
    let python = PathBuf::from(std::env::var_os("SHIMFORGE_TEST_TORCH_PYTHON").unwrap());
    let sandbox = Sandbox::new();
    assert_eq!(printed(&mut alone(&sandbox, &python, &["-c", SHOW])), "True");
    is_off_unless_asked_for(|args| under_run(&sandbox, &python, args));
    assert_eq!(printed(&mut under_run(&sandbox, &python, &["-Ic", SHOW])), "False");

    // The installation goes into an environment of the test's own, which sees that torch.
    run_in(&sandbox.path(""), &python, &["-m", "venv", "--without-pip", "env"]);
    let packages = files::children(&sandbox.path("env/lib")).remove(0).1.join("site-packages");
    let place = "import torch; print(torch.__path__[0] + '/..')";
    let place = printed(&mut alone(&sandbox, &python, &["-c", place]));
    files::write(&packages.join("torch.pth"), place).unwrap();
    files::create_dir(&packages.join("torch/lib")).unwrap();
    write_stack(&sandbox, &["a.dll"], "1");
    sandbox.run(&["install", "env"]).succeeds();
    is_off_unless_asked_for(|args| alone(&sandbox, &sandbox.path("env/bin/python"), args));
}
