//! scripts/setup, with stand-ins for the programs that it asks and runs.
#![cfg(target_os = "linux")]

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Stdio};

use crate::support::{Lab, Ran, repository};

/// It makes an environment whose pip only writes down what it is asked for.
const PYTHON: &str = r#"
case "$1 $2" in
    "-m venv") mkdir -p "$4/bin" "$4/torch/lib" && cp "$0" "$4/bin/python" && cp "$0" "$4/bin/pip" ;;
    "install --quiet") echo "$*" >> installed ;;
    *importlib*) echo "2.13.0 $HVO_CACHE/python/torch" ;;
esac"#;
const MICROMAMBA: &str = r#"
mkdir -p "$4/lib" && echo "/whl/conda" >> installed"#;
const NVIDIA_SMI: &str = r#"
[ -n "$DRIVER" ] || exit 9
case "$1" in *driver*) for _ in $CARDS; do echo "$DRIVER"; done ;; *) printf '%s\n' $CARDS ;; esac"#;

/// With these further programs.
fn machine(programs: &[&str]) -> Lab {
    let lab = Lab::new();
    let setup = std::fs::read_to_string(repository().join("scripts/setup")).unwrap();
    let script = |body| format!("#!/bin/sh{body}");
    let further = [("bin/micromamba", script(MICROMAMBA)), ("bin/sbatch", script(""))];
    let usual = [
        ("scripts/setup", setup),
        ("bin/python3", script(PYTHON)),
        ("bin/nvidia-smi", script(NVIDIA_SMI)),
        ("bin/cargo", script("")),
    ];
    for (name, text) in further.into_iter().filter(|(name, _)| programs.contains(&&name[4..])).chain(usual) {
        // Copied by another process: a file that this one had open for writing could be busy in a test's fork.
        lab.write("source", text);
        std::fs::set_permissions(lab.path("source"), PermissionsExt::from_mode(0o755)).unwrap();
        assert!(
            Command::new("install").arg("-D").args([lab.path("source"), lab.path(name)]).status().unwrap().success()
        );
    }
    // Of the machine's own programs it gets only these, since a conda or a Slurm would change what it does.
    for name in "bash sh dirname uname sed grep mkdir rm touch tr sort head tail cp xargs echo realpath".split(' ') {
        let found = ["/usr/bin", "/bin"]
            .map(|folder| format!("{folder}/{name}"))
            .into_iter()
            .find(|file| Path::new(file).exists());
        std::os::unix::fs::symlink(found.unwrap(), lab.path("bin").join(name)).unwrap();
    }
    // With this, it installs no package of the system.
    lab.write("cache/conda/installed", "");
    lab
}

/// Returns the end of the URL that pip was given, "default" if it had none, and "" if nothing was installed.
fn set_up(lab: &Lab, driver: &str, cards: &str) -> (String, Ran) {
    lab.write("installed", "");
    let mut setup = Command::new(lab.path("scripts/setup"));
    setup.env_clear().env("PATH", lab.path("bin"));
    setup.env("HVO_CACHE", lab.path("cache")).env("DRIVER", driver).env("CARDS", cards);
    let ran = Ran::of(setup.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()).ok();
    let asked = lab.read("installed");
    let build = asked.split_once("/whl/").map_or("default", |(_, rest)| rest.split_whitespace().next().unwrap());
    (if asked.is_empty() { "" } else { build }.into(), ran)
}

#[test]
fn it_installs_the_pytorch_that_the_driver_and_every_card_can_run() {
    for (driver, cards, build) in [
        ("", "", "cpu"),
        ("580.65.06", "9.0", "default"),
        ("590.10", "12.0 7.5", "default"),
        ("580.65.06", "7.0", "cu126"),
        ("580.65.06", "9.0 6.1", "cu126"),
        ("535.104.05", "8.0", "cu126"),
    ] {
        assert_eq!(set_up(&machine(&[]), driver, cards).0, build, "{driver} {cards}");
    }
    set_up(&machine(&[]), "470.256", "7.0").1.says("driver 470 is too old");
    set_up(&machine(&[]), "580.65", "12.0 6.1").1.says("no build of PyTorch");
}

#[test]
fn it_replaces_its_pytorch_only_for_a_card_that_needs_another() {
    let lab = machine(&[]);
    let builds = [("", ""), ("580.1", "9.0"), ("550.1", "9.0"), ("", ""), ("550.1", "8.0")];
    assert_eq!(builds.map(|(driver, cards)| set_up(&lab, driver, cards).0), ["cpu", "default", "cu126", "", ""]);
}

#[test]
#[cfg(target_arch = "x86_64")]
fn without_a_gpu_it_takes_conda_forges_libtorch_but_not_on_a_clusters_login_node() {
    let laptop = machine(&["micromamba"]);
    let builds = [("", ""), ("", ""), ("580.1", "9.0"), ("", "")];
    assert_eq!(builds.map(|(driver, cards)| set_up(&laptop, driver, cards).0), ["conda", "", "default", ""]);
    assert_eq!(set_up(&machine(&["micromamba", "sbatch"]), "", "").0, "default");
}

#[test]
fn it_takes_a_libtorch_from_2_11_to_2_14_and_names_that_range_to_any_other() {
    let lab = machine(&[]);
    lab.write("own/lib/libtorch.so", "");
    let set_up_with = |version: &str| {
        lab.write("own/include/torch/headeronly/version.h", format!("#define TORCH_VERSION \\\n  \"{version}\"\n"));
        let mut setup = Command::new(lab.path("scripts/setup"));
        setup.env_clear().env("PATH", lab.path("bin")).env("HVO_CACHE", lab.path("cache"));
        Ran::of(setup.env("LIBTORCH", lab.path("own")).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap())
    };
    for version in ["2.11.0", "2.12.1", "2.13.0", "2.14.1"] {
        set_up_with(version).ok();
    }
    for version in ["2.1.2", "2.10.0", "2.15.0", "3.12.0"] {
        let refused = set_up_with(version).says(&format!("has PyTorch {version}")).says("from 2.11 to 2.14");
        assert_eq!(refused.code, Some(1));
    }
}
