use fabricbench_analysis::gate::Standing;
use fabricbench_analysis::{Baseline, GateOptions, GateReport, Matching, Side, compare, render};
use fabricbench_model::{Bytes, Outcome};

use crate::fixtures::{Site, copy, run};
use crate::gate::{judge, judge_with, slowed};

const ODD_TEXT: &str = "a|b <i>\"x\"</i> & [y](https://z) @all\n\u{1b}[2J\0";

fn odd_report() -> GateReport {
    let mut site = Site::new(1, 1, 3);
    let (baseline, mut candidate) = (site.runs(5), site.run());
    candidate.measurements[0] =
        candidate.measurements[0].clone().ended(Outcome::WrongData, ODD_TEXT);
    candidate.measurements.pop();
    judge(&candidate, &baseline)
}

#[test]
fn users_text_stays_text() {
    let report = odd_report();
    let [text, markdown, junit] =
        [render::gate_text, render::gate_markdown, render::gate_junit].map(|write| write(&report));
    for output in [&text, &markdown, &junit] {
        assert!(!output.contains(|c: char| c.is_control() && c != '\n'), "{output}");
    }
    assert!(text.contains("a|b <i>\"x\"</i> & [y](https://z) @all  [2J"));
    assert!(markdown.contains(r#"a\|b \<i\>"x"\</i\> \& \[y\](https:&#8288;//z) @&#8288;all"#));
    assert!(junit.contains("a|b &lt;i&gt;&quot;x&quot;&lt;/i&gt; &amp; [y]"));
}

#[test]
fn junit_shows_what_is_inconclusive_as_an_error() {
    let junit = render::gate_junit(&odd_report());
    assert!(junit.contains(r#"tests="4" failures="2" errors="1" skipped="0""#), "{junit}");
    assert!(junit.contains(r#"<error type="missing""#));
}

#[test]
fn json_reads_back() {
    let report = odd_report();
    let json = serde_json::to_string(&report).unwrap();
    assert_eq!(serde_json::from_str::<GateReport>(&json).unwrap(), report);
}

#[test]
fn markdown_stays_short_and_says_what_it_left_out() {
    let mut site = Site::new(2, 8, 20);
    let baseline = site.runs(5);
    let markdown = render::gate_markdown(&judge(&slowed(site.run(), 0..160, 0.5), &baseline));
    assert!(markdown.len() < 10_000);
    assert!(markdown.contains("and 140 more"));
}

#[test]
fn a_comparison_reads_as_a_table() {
    let [a, b] = [50.0, 40.0].map(|gbs| run(1, vec![copy("a", 0, Bytes::gib(1), gbs)]));
    let found =
        compare(&[Side::run("old", &a), Side::run("new", &b)], &Matching::default()).unwrap();
    let expected = "\
Of 1 case compared with old: 1 slower, 0 faster, 0 within noise.

Cases, worst first
  Case                                old         new         Speed ratio
  host-to-device 1 GiB memory=pinned  50.00 GB/s  40.00 GB/s  0.800 (0.778 to 0.822)
";
    assert_eq!(render::comparison_text(&found), expected);
}

#[test]
fn the_manual_shows_a_real_report() {
    let mut site = Site::new(3, 2, 4);
    let mut baseline = site.runs(20);
    let mut candidate = slowed(site.run(), 4..8, 0.8);
    for (run, width) in [(&mut baseline[19], 16), (&mut candidate, 8)] {
        run.measurements[4..].iter_mut().for_each(|one| one.observed.set("pcie_width", width));
    }
    let history = Baseline::history(&candidate, baseline.iter().map(|run| (run, Standing::Clear)));
    let text = render::gate_text(&judge_with(&candidate, &history, &GateOptions::default()));
    assert!(include_str!("../../../../docs/gate.md").contains(&text), "\n{text}");
}
