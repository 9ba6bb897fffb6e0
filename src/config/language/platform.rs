//! The macros that describe the hardware and the operating system.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::read_to_string;

type Facts = Vec<(&'static str, String)>;

pub fn facts() -> Facts {
    let release = read_to_string("/etc/os-release").unwrap_or_default();
    [kernel(), distribution(&release), hardware()].concat()
}

fn kernel() -> Facts {
    let Ok(system) = nix::sys::utsname::uname() else { return Facts::new() };
    let text = |field: &OsStr| field.to_string_lossy().into_owned();
    let machine = text(system.machine());
    vec![
        ("ARCH", if machine == "x86_64" { machine.to_ascii_uppercase() } else { machine.clone() }),
        ("OPSYS", "LINUX".into()),
        ("OPSYSLEGACY", "LINUX".into()),
        ("UNAME_ARCH", machine.clone()),
        ("UNAME_OPSYS", text(system.sysname())),
        ("UTSNAME_MACHINE", machine),
        ("UTSNAME_NODENAME", text(system.nodename())),
        ("UTSNAME_RELEASE", text(system.release())),
        ("UTSNAME_SYSNAME", text(system.sysname())),
        ("UTSNAME_VERSION", text(system.version())),
    ]
}

fn distribution(os_release: &str) -> Facts {
    let field = |key: &str| {
        let value = os_release.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix('='));
        value.unwrap_or_default().trim_matches('"')
    };
    let name = match field("ID") {
        "almalinux" => "AlmaLinux",
        "amzn" => "AmazonLinux",
        "centos" => "CentOS",
        "debian" => "Debian",
        "fedora" => "Fedora",
        "opensuse-leap" => "openSUSE",
        "rhel" => "RedHat",
        "rocky" => "Rocky",
        "sles" => "SLES",
        "ubuntu" => "Ubuntu",
        _ => "LINUX",
    };
    let mut numbers = field("VERSION_ID").split('.').map(|number| u32::from(number.parse::<u16>().unwrap_or_default()));
    let major = numbers.next().unwrap_or_default();
    let minor = numbers.next().unwrap_or_default();
    let long_name =
        if name == "Debian" { format!("{} {major}", field("NAME")) } else { field("PRETTY_NAME").to_owned() };
    vec![
        ("OPSYSNAME", name.into()),
        ("OPSYSSHORTNAME", name.into()),
        ("OPSYSLONGNAME", long_name),
        ("OPSYSANDVER", format!("{name}{major}")),
        ("OPSYSMAJORVER", major.to_string()),
        ("OPSYSVER", (major * 100 + minor).to_string()),
    ]
}

fn hardware() -> Facts {
    let description = read_to_string("/proc/cpuinfo").unwrap_or_default();
    let processors: Vec<&str> = description.split("\n\n").filter(|block| block.starts_with("processor")).collect();
    let is_position = |line: &&str| line.starts_with("physical id") || line.starts_with("core id");
    let positions = processors.iter().map(|block| block.lines().filter(is_position).collect::<Vec<_>>());
    let cores = positions.filter(|position| !position.is_empty()).collect::<BTreeSet<_>>().len();
    let threads = processors.len().max(1);
    let memory = nix::sys::sysinfo::sysinfo().map_or(0, |system| system.ram_total() >> 20);
    vec![
        ("DETECTED_CORES", threads.to_string()),
        ("DETECTED_CPUS", threads.to_string()),
        ("DETECTED_PHYSICAL_CPUS", if cores == 0 { threads } else { cores }.to_string()),
        ("DETECTED_MEMORY", memory.to_string()),
    ]
}
