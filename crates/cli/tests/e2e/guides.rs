//! Runs the `console` blocks of each guide in one shell, and looks for the lines that they show.

use std::path::Path;
use std::process::Command;

use crate::common::{Finish, binary, folder};

const END: &str = "@@";

/// Figures, ids and dates differ from run to run. A line that is only an exit code must not.
fn shape(line: &str) -> Vec<&str> {
    let words = Vec::from_iter(line.split_whitespace());
    let varies = |word: &str| words.len() > 1 && word.contains(|c: char| c.is_ascii_digit());
    words.iter().map(|word| if varies(word) { "#" } else { word }).collect()
}

fn follow(name: &str) {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let guide = std::fs::read_to_string(root.join(format!("docs/guides/{name}.md"))).unwrap();
    let blocks = guide.split("```console").skip(1).map(|block| block.split("```").next().unwrap());
    let steps = blocks.flat_map(|block| block.split("\n$ ").skip(1));
    let steps = Vec::from_iter(steps.map(|step| step.split_once('\n').unwrap_or((step, ""))));
    let marked =
        |(command, _): &(&str, _)| format!("{command}\ncode=$?; echo {END}; (exit $code)\n");
    let script = format!("exec 2>&1\n{}true", String::from_iter(steps.iter().map(marked)));

    let files = folder();
    std::os::unix::fs::symlink(root.join("examples"), files.path().join("examples")).unwrap();
    std::os::unix::fs::symlink(binary(), files.path().join("fabricbench")).unwrap();
    let path = format!("{}:{}", files.path().display(), std::env::var("PATH").unwrap());
    let mut bash = Command::new("bash");
    bash.args(["-c", &script]).current_dir(&files).env_clear().env("PATH", path);
    let printed = bash.env("HOME", files.path()).finish().exits(0).stdout;

    assert_eq!(printed.matches(END).count(), steps.len(), "{printed}");
    for ((command, shown), printed) in steps.iter().zip(printed.split(END)) {
        let mut lines = printed.lines().map(shape);
        for line in shown.lines().filter(|line| !["", "..."].contains(line)) {
            assert!(
                lines.any(|own| own == shape(line)),
                "`{command}` lacks\n{line}\nin\n{printed}"
            );
        }
    }
}

#[test]
fn is_this_normal() {
    follow("is-this-normal");
}

#[test]
fn test_an_allocation() {
    follow("test-an-allocation");
}

#[test]
fn accept_a_cluster() {
    follow("accept-a-cluster");
}

#[test]
fn keep_bad_nodes_out() {
    follow("keep-bad-nodes-out");
}

#[test]
fn gate_an_upgrade() {
    follow("gate-an-upgrade");
}

#[test]
fn compare_clusters() {
    follow("compare-clusters");
}
