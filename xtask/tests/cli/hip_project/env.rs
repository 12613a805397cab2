//! Each script is run by its real interpreter, which then prints what it was given.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;

use shimforge_testkit::wine;

use crate::support::{Outcome, Sandbox};

/// Every character that Windows allows in a name and some shell acts on.
const HOSTILE: &str = "a b&mkdir ran&(x)^%PATH%!OS!'$(mkdir ran)'`mkdir ran`$HOME #~{}[],=";
const FOREIGN: &str = "Müller’s 显卡 🚀";

/// The variables after a script has run, from `NAME=value` lines.
type Variables = BTreeMap<String, String>;

fn with_sdk(folder: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    for file in ["bin/amdhip64_7.dll", "lib/llvm/bin/clang.exe", "lib/llvm/amdgcn/bitcode/ocml.bc"]
    {
        sandbox.write(&format!("{folder}/{file}"), "");
    }
    sandbox
}

fn script(sandbox: &Sandbox, folder: &str, shell: &str) -> String {
    let args = ["env", "--sdk", folder, "--gfx", "1100 gfx1200", "--shell", shell];
    sandbox.run(&args).succeeds().stdout
}

fn variables(sandbox: &Sandbox, command: &mut Command) -> Variables {
    command.current_dir(sandbox.path("")).env_remove("CMAKE_PREFIX_PATH").env("PYTHONUTF8", "1");
    let printed = Outcome::of(command).succeeds().stdout;
    assert!(!sandbox.path("ran").exists(), "a path was run as a command");
    let pairs = printed.lines().filter_map(|line| line.split_once('='));
    pairs.map(|(name, value)| (name.to_uppercase(), value.to_owned())).collect()
}

#[track_caller]
fn check(sandbox: &Sandbox, folder: &str, found: &Variables, separator: char) {
    let mut root = sandbox.path(folder);
    if cfg!(windows) && !folder.is_ascii() {
        root = shimforge_base::ascii::twin(&root).unwrap();
    }
    let native =
        |inside: &str| PathBuf::from_iter(root.join(inside).components()).display().to_string();
    let slashed =
        |inside| if cfg!(windows) { native(inside).replace('\\', "/") } else { native(inside) };
    for (name, value) in [
        ("ROCM_PATH", slashed("")),
        ("HIP_PATH", slashed("")),
        ("HIP_PLATFORM", "amd".to_owned()),
        ("HIP_DEVICE_LIB_PATH", slashed("lib/llvm/amdgcn/bitcode")),
        ("HIP_CLANG_ROOT", slashed("lib/llvm")),
        ("CMAKE_HIP_ARCHITECTURES", "gfx1100;gfx1200".to_owned()),
        ("CMAKE_PREFIX_PATH", native("")),
    ] {
        assert_eq!(found.get(name), Some(&value), "{name}");
    }
    let first = format!("{}{separator}{}{separator}", native("bin"), native("lib/llvm/bin"));
    let rest = found["PATH"].strip_prefix(&first);
    assert!(rest.is_some_and(|rest| !rest.is_empty()), "PATH is {}", found["PATH"]);
}

const SEPARATOR: char = if cfg!(windows) { ';' } else { ':' };

#[cfg(unix)]
#[test]
fn sh_keeps_any_path_as_text() {
    for folder in [HOSTILE, FOREIGN, "\"; mkdir ran; \\\" \\"] {
        let sandbox = with_sdk(folder);
        sandbox.write("env.sh", script(&sandbox, folder, "sh"));
        let mut sh = Command::new("sh");
        let found = variables(&sandbox, sh.args(["-euc", "eval \"$(cat env.sh)\"; env"]));
        check(&sandbox, folder, &found, ':');

        let advice = format!("printf %s {}", shimforge_base::paths::quoted(folder.as_ref()));
        assert_eq!(
            crate::support::run_in(&sandbox.path(""), "sh", &["-c", &advice]).stdout,
            folder
        );
    }
}

#[test]
fn cmd_keeps_any_path_as_text() {
    let sandbox = with_sdk(HOSTILE);
    sandbox.write("env.bat", script(&sandbox, HOSTILE, "cmd"));
    sandbox.write("show.bat", "@echo off\r\ncall env.bat\r\nset\r\n");
    check(&sandbox, HOSTILE, &variables(&sandbox, wine().args(["cmd", "/c", "show.bat"])), ';');
}

/// Windows lets an entry of a search path have quotes, and does not need them around `&`.
const OLD_VALUES: [&str; 3] = [
    r#""C:\R&mkdir ran&D\bin";C:\a&mkdir ran&b;C:\Program Files (x86)"#,
    r#""C:\a;b^c";"";C:\d^e;"|mkdir ran<f>ran""#,
    r#"C:\odd"&mkdir ran&"#,
];

#[test]
fn cmd_keeps_the_old_value_of_a_search_path_as_text() {
    let folder = "a&b^c (d)";
    let sandbox = with_sdk(folder);
    sandbox.write("env.bat", script(&sandbox, folder, "cmd"));
    sandbox.write("show.bat", "@echo off\r\ncall env.bat\r\nset\r\n");
    let cases = OLD_VALUES.iter().flat_map(|old| [(old, "/v:off"), (old, "/v:on")]);
    for (old, delayed) in cases {
        let mut cmd = wine();
        cmd.args(["cmd", delayed, "/c", "show.bat"]).current_dir(sandbox.path(""));
        let printed = Outcome::of(cmd.env("CMAKE_PREFIX_PATH", old)).succeeds().stdout;
        let line = format!("CMAKE_PREFIX_PATH={};{old}", sandbox.path(folder).display());
        assert!(printed.lines().any(|it| it == line), "{delayed}: no {line} in\n{printed}");
        assert!(!sandbox.path("ran").exists() && !printed.contains("SHIMFORGE_TEXT"));
    }
}

#[test]
#[cfg_attr(not(windows), ignore = "Wine 8's cmd does not know the escape for `!`")]
fn cmd_keeps_any_path_as_text_under_delayed_expansion() {
    let sandbox = with_sdk(HOSTILE);
    sandbox.write("env.bat", script(&sandbox, HOSTILE, "cmd"));
    sandbox.write("show.bat", "@echo off\r\ncall env.bat\r\nset\r\n");
    let found = variables(&sandbox, wine().args(["cmd", "/v:on", "/c", "show.bat"]));
    check(&sandbox, HOSTILE, &found, ';');
}

/// On Windows, the script names an ASCII twin of the SDK instead.
#[cfg(unix)]
#[test]
fn cmd_is_switched_to_utf_8_before_a_path_outside_ascii() {
    let foreign = script(&with_sdk(FOREIGN), FOREIGN, "cmd");
    assert!(foreign.find("chcp 65001").unwrap() < foreign.find(FOREIGN).unwrap(), "{foreign}");
}

#[test]
fn python_and_json_keep_any_path_as_text() {
    let python = shimforge_build::preflight::program(&crate::support::config(), "python").unwrap();
    for folder in [HOSTILE, FOREIGN] {
        let sandbox = with_sdk(folder);
        let code = script(&sandbox, folder, "python");
        assert!(code.contains("os.add_dll_directory("), "{code}");
        sandbox.write("show.py", code + "for pair in os.environ.items(): print(*pair, sep='=')\n");
        let found = variables(&sandbox, Command::new(&python).arg("show.py"));
        check(&sandbox, folder, &found, SEPARATOR);

        let mut tool = sandbox.tool(&["env", "--json", "--sdk", folder, "--gfx", "1100,1200"]);
        let json = Outcome::of(tool.env_remove("CMAKE_PREFIX_PATH")).succeeds().json();
        check(&sandbox, folder, &serde_json::from_value(json).unwrap(), SEPARATOR);
    }
}

/// Windows always has PowerShell. Elsewhere the script is also run if `pwsh` is on PATH.
#[test]
fn powershell_keeps_any_path_as_text() {
    let cases = [(HOSTILE, "!OS!''$(mkdir ran)''`mkdir"), (FOREIGN, "ller' + [char]0x2019 + 's ")];
    for (folder, quoted) in cases {
        let sandbox = with_sdk(folder);
        let code = script(&sandbox, folder, "powershell");
        assert!(code.is_ascii() && code.contains(quoted), "{code}");
        sandbox.write("env.txt", code);
        let show = "Get-Content env.txt | Invoke-Expression; \
            [Console]::OutputEncoding = New-Object Text.UTF8Encoding; \
            Get-ChildItem env: | ForEach-Object { $_.Name + '=' + $_.Value }";
        if let Ok(program) = which::which(if cfg!(windows) { "powershell" } else { "pwsh" }) {
            let found = variables(&sandbox, Command::new(program).args(["-NoProfile", "-c", show]));
            check(&sandbox, folder, &found, SEPARATOR);
        }
    }
}

#[cfg(unix)]
#[test]
fn what_a_shell_cannot_hold_is_refused_or_left_out() {
    for folder in ["a\"&mkdir ran&\"b", "a\nmkdir ran"] {
        let outcome = with_sdk(folder).run(&["env", "--sdk", folder, "--shell", "cmd"]);
        assert_eq!(outcome.exits(1).says("no way to quote").stdout, "");
    }
    let outcome = with_sdk("a:b").run(&["env", "--sdk", "a:b"]).succeeds();
    outcome.says("no search path can hold it").says("export HIP_PATH=").never_says("export PATH=");
    Sandbox::new().run(&["env", "--sdk", "none"]).exits(2).says("needs an SDK");
}
