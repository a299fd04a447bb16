//! The time that a log carries.

use fabricbench_model::Timestamp;

use super::pattern;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Date {
    pub time: Timestamp,
    /// Otherwise it was some local time, and is taken as UTC.
    pub has_zone: bool,
}

/// The first date with a time of day in `text`: year first, or as `date` and `ctime` print it.
/// Forms that put the day or the month first are ambiguous, and are not read.
pub fn find(text: &str) -> Option<Date> {
    year_first(text).or_else(|| spelled_out(text))
}

/// The date of a line that says only when something started, such as the output of `date`. A
/// build's or a login's date is not the run's.
pub fn of_line(line: &str) -> Option<Date> {
    let only_a_date = pattern!(concat!(
        r"(?i-u)^[\s#=*\[(-]*(?:(?:job|run|test|start|started|starting|date|time|at|on)[\s:=_]+)*",
        r"(?:20\d\d[-/]|(?:mon|tue|wed|thu|fri|sat|sun) )"
    ));
    (line.len() <= 64 && only_a_date.is_match(line)).then(|| find(line))?
}

fn year_first(text: &str) -> Option<Date> {
    let form = pattern!(
        r"(?-u)(20\d\d[-/]\d\d[-/]\d\d)[T _](\d\d:\d\d:\d\d)(?:[.,]\d+)?(Z| ?UTC| ?[+-]\d\d:?\d\d\b)?"
    );
    let parts = form.captures(text)?;
    let zone = parts.get(3).map(|zone| zone.as_str().trim().replace("UTC", "Z"));
    let day = parts[1].replace('/', "-");
    let time = format!("{day}T{}{}", &parts[2], zone.as_deref().unwrap_or("Z")).parse().ok()?;
    Some(Date { time, has_zone: zone.is_some() })
}

fn spelled_out(text: &str) -> Option<Date> {
    let form =
        pattern!(r"(?-u)([A-Z][a-z]{2}) +(\d\d?) (\d\d:\d\d:\d\d)( [AP]M)?( [A-Z]{3,5})? (20\d\d)");
    let parts = form.captures(text)?;
    let half = parts.get(4).map_or("", |half| half.as_str());
    let format = if half.is_empty() { "%Y %b %d %H:%M:%S" } else { "%Y %b %d %I:%M:%S %p" };
    let spelled = format!("{} {} {} {}{half}", &parts[6], &parts[1], &parts[2], &parts[3]);
    let time = jiff::civil::DateTime::strptime(format, spelled).ok()?.to_string().parse().ok()?;
    let has_zone = parts.get(5).is_some_and(|zone| [" UTC", " GMT"].contains(&zone.as_str()));
    Some(Date { time, has_zone })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_collectors_and_date() {
        for (text, has_zone) in [
            ("2025-03-31T16:00:00.123456789+02:00 stdout F", true),
            ("[2025/03/31 14:00:00,123] INFO", false),
            ("Mon Mar 31 14:00:00 UTC 2025", true),
            ("Mon Mar 31 02:00:00 PM CEST 2025", false),
        ] {
            let time = "2025-03-31T14:00:00Z".parse().unwrap();
            assert_eq!(find(text), Some(Date { time, has_zone }), "{text}");
        }
        assert_eq!(find("01/02/2025 14:00:00"), None);
    }

    #[test]
    fn only_a_start_dates_the_run() {
        assert!(of_line("=== Job started at: 2025-03-31 14:00:00 ===").is_some());
        assert_eq!(of_line("Built on 2021-05-01 10:00:00"), None);
        assert_eq!(of_line("Last login: Mon Mar 31 14:00:00 2025"), None);
    }
}
