//! Limits on what users give. Their text is repeated in every list, so it must stay small.

use std::time::Duration;

use fabricbench_model::{Fields, Measurement, Micros, Tags, Timestamp, Value};
use url::Url;

use super::{Error, Result};
use crate::config::is_web_url;

const LONGEST_NAME: usize = 256;
const LONGEST_URL: usize = 2048;
const LONGEST_NOTE: usize = 8192;
const MOST_LABELS: usize = 64;

/// One line of text that is not empty.
pub fn name(field: &str, text: &str) -> Result<()> {
    // Dots alone vanish from a URL's path.
    if text.trim().trim_matches('.').is_empty() {
        return Err(Error::bad_field(field, format!("the {field} cannot be empty, or only dots")));
    }
    line(field, text, LONGEST_NAME)
}

fn line(field: &str, text: &str, longest: usize) -> Result<()> {
    if text.contains(char::is_control) {
        return Err(Error::bad_field(
            field,
            format!("the {field} holds a control character: remove it"),
        ));
    }
    length(field, text, longest)
}

fn length(field: &str, text: &str, longest: usize) -> Result<()> {
    if text.len() > longest {
        return Err(Error::bad_field(
            field,
            format!("the {field} is longer than {longest} bytes: shorten it"),
        ));
    }
    Ok(())
}

pub fn note(text: &str) -> Result<()> {
    length("note", text, LONGEST_NOTE)
}

/// Clocks differ a little. A log's dates may be in a local time, which is up to 14 hours ahead.
pub fn not_in_the_future(field: &str, at: Timestamp, is_from_a_log: bool) -> Result<()> {
    let allowance = Duration::from_secs(60 * if is_from_a_log { 14 * 60 + 15 } else { 15 });
    if at > crate::now() + allowance {
        return Err(Error::bad_field(
            field,
            format!("{at} is in the future: give the time when it ran"),
        ));
    }
    Ok(())
}

/// Why a finding is dismissed.
pub fn reason(text: &str) -> Result<()> {
    if text.is_empty() {
        return Err(Error::bad_field("reason", "say why the finding is dismissed"));
    }
    line("reason", text, LONGEST_URL)
}

pub fn tags(tags: &Tags) -> Result<()> {
    for (field, text) in
        [("name", &tags.name), ("cluster", &tags.cluster), ("commit", &tags.commit)]
    {
        text.iter().try_for_each(|text| line(field, text, LONGEST_NAME))?;
    }
    if tags.labels.len() > MOST_LABELS {
        return Err(Error::bad_field("label", format!("a run has {MOST_LABELS} labels at most")));
    }
    for (key, value) in &tags.labels {
        name("label", key)?;
        line("label", value, LONGEST_URL).map_err(|error| {
            Error::bad_field("label", format!("{error} (the label is `{key}`)"))
        })?;
    }
    if let Some(link) = &tags.ci_url {
        line("ci_url", link, LONGEST_URL)?;
        if !Url::parse(link).is_ok_and(|url| is_web_url(&url)) {
            return Err(Error::bad_field(
                "ci_url",
                "the ci_url must start with https:// or http://",
            ));
        }
    }
    tags.note.as_deref().map_or(Ok(()), note)
}

/// A name that host lists can hold.
pub fn host_name(text: &str) -> Result<()> {
    name("name", text)?;
    if !text.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.".contains(letter)) {
        return Err(Error::bad_field(
            "name",
            "a host's name has only letters, digits, `-`, `_` and `.`",
        ));
    }
    Ok(())
}

/// JSON cannot hold infinity or NaN, so a run with either could be stored and never read again.
pub fn finite(measurement: &Measurement) -> Result<()> {
    let times = |times: &[Micros]| times.iter().all(|time| time.0.is_finite());
    fn fields<Kind>(all: &Fields<Kind>) -> bool {
        all.values().filter_map(Value::as_f64).all(f64::is_finite)
    }
    let parts =
        measurement.parts.iter().all(|part| times(&part.samples_us) && fields(&part.observed));
    if parts
        && times(&measurement.samples_us)
        && fields(&measurement.case)
        && fields(&measurement.observed)
    {
        return Ok(());
    }
    Err(Error::bad_request(format!(
        "a result of {} holds a number that is not finite",
        measurement.benchmark
    )))
}
