use super::*;

#[test]
fn every_command_is_well_formed_and_its_help_has_an_example() {
    definition().debug_assert();
    for command in definition().get_subcommands().filter(|command| !command.is_hide_set()) {
        let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        assert!(help.contains(&format!("  hvo {}", command.get_name())), "{}", command.get_name());
        assert_commands_are_true(&help, command.get_name());
    }
}

/// Each indented line that starts with `hvo`, up to a remark or a redirection, must parse and have sound settings.
fn assert_commands_are_true(text: &str, source: &str) -> usize {
    let lines = text.lines().filter(|line| line.starts_with("  ")).filter_map(|line| line.trim().strip_prefix("hvo "));
    let commands: Vec<_> =
        lines.flat_map(|line| line.split("  ").next()?.split(" >").next()).filter(|line| !line.contains('[')).collect();
    for line in &commands {
        let words = ["hvo".into()].into_iter().chain(shlex::split(line).unwrap());
        let matches =
            definition().try_get_matches_from(words).unwrap_or_else(|error| panic!("{source}: {line}: {error}"));
        let globals = Globals::from_arg_matches(matches.subcommand().unwrap().1).unwrap();
        Context::new(globals, Caller::User).map(drop).unwrap_or_else(|error| panic!("{source}: {line}: {error}"));
    }
    commands.len()
}

#[test]
#[cfg(feature = "train")]
fn the_docs_name_only_commands_flags_settings_and_files_that_exist() {
    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
    let pages = root.join("docs").read_dir().unwrap().map(|page| page.unwrap().path());
    let mut commands = 0;
    let find = |pattern| regex::Regex::new(pattern).unwrap();
    for page in pages
        .filter(|page| page.extension().is_some_and(|end| end == "md"))
        .chain(["README.md", "CHANGELOG.md"].map(|name| root.join(name)))
    {
        let text = std::fs::read_to_string(&page).unwrap();
        let name = page.display().to_string();
        commands += assert_commands_are_true(&text, &name);
        for found in find(r"`hvo ([a-z]+)([^`]*)`").captures_iter(&text) {
            let command =
                definition().find_subcommand(&found[1]).cloned().unwrap_or_else(|| panic!("{name}: {}", &found[0]));
            for flag in found[2].split_whitespace().filter_map(|word| word.strip_prefix("--")) {
                assert!(command.get_arguments().any(|own| own.get_long() == Some(flag)), "{name}: {}", &found[0]);
            }
        }
        for found in find(r"`((?:vota|pairwise|pretrain|baselines|media|dataset|split)\.[a-z_.]+) ?= ?([^`]+)`")
            .captures_iter(&text)
        {
            assert_commands_are_true(&format!("  hvo stats --set '{}={}'", &found[1], &found[2]), &name);
        }
        for found in find(r"\]\(([^)#:]+)[)#]").captures_iter(&text) {
            assert!(page.with_file_name(&found[1]).exists(), "{name}: {}", &found[1]);
        }
    }
    assert!(commands > 30);
}
