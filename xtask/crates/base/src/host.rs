//! Describes this machine: its operating system and graphics drivers.

use serde::Serialize;

#[derive(Debug, Default, Serialize)]
pub struct Host {
    pub system: String,
    pub wine: bool,
    pub adapters: Vec<Adapter>,
    /// Whether Smart App Control is enforcing, and so refuses unsigned files with error 4551.
    pub blocks_unsigned: bool,
}

#[derive(Debug, Serialize)]
pub struct Adapter {
    pub name: String,
    pub driver: String,
    pub is_amd: bool,
}

impl Host {
    #[cfg(windows)]
    pub fn here() -> Self {
        use windows_registry::{CURRENT_USER, LOCAL_MACHINE};
        const DISPLAY_CLASS: &str =
            r"SYSTEM\CurrentControlSet\Control\Class\{4d36e968-e325-11ce-bfc1-08002be10318}";
        let adapter = |instance: String| {
            let key = LOCAL_MACHINE.open(format!(r"{DISPLAY_CLASS}\{instance}")).ok()?;
            let name = key.get_string("DriverDesc").ok()?;
            let version = key.get_string("DriverVersion").unwrap_or_default();
            let driver = match key.get_string("RadeonSoftwareVersion") {
                Ok(release) => format!("Adrenalin {release} ({version})"),
                Err(_) => version,
            };
            Some(Adapter { is_amd: name.contains("AMD") || name.contains("Radeon"), name, driver })
        };
        let class = LOCAL_MACHINE.open(DISPLAY_CLASS);
        let adapters = class.and_then(|class| Ok(class.keys()?.filter_map(adapter).collect()));
        let build = LOCAL_MACHINE
            .open(r"SOFTWARE\Microsoft\Windows NT\CurrentVersion")
            .and_then(|key| key.get_string("CurrentBuildNumber"));
        let policy = LOCAL_MACHINE
            .open(r"SYSTEM\CurrentControlSet\Control\CI\Policy")
            .and_then(|key| key.get_u32("VerifiedAndReputablePolicyState"));
        let wine = CURRENT_USER.open(r"Software\Wine").is_ok()
            && std::env::var_os("WINECONFIGDIR").is_some();
        let system = if wine { "Wine, as Windows" } else { "Windows" };
        Self {
            system: format!("{system} build {}", build.unwrap_or_default()),
            wine,
            adapters: adapters.unwrap_or_default(),
            // 0 is off, and 2 only evaluates.
            blocks_unsigned: policy.is_ok_and(|state| state == 1),
        }
    }

    #[cfg(not(windows))]
    pub fn here() -> Self {
        let read = |path| std::fs::read_to_string(path).ok().map(|text| text.trim().to_owned());
        let kernel = read("/proc/sys/kernel/osrelease").unwrap_or_default();
        let amdgpu = std::path::Path::new("/sys/module/amdgpu").exists().then(|| Adapter {
            name: "amdgpu".to_owned(),
            driver: read("/sys/module/amdgpu/version").unwrap_or_else(|| kernel.clone()),
            is_amd: true,
        });
        let system = format!("{} {kernel}", std::env::consts::OS);
        Self { system, adapters: amdgpu.into_iter().collect(), ..Self::default() }
    }
}
