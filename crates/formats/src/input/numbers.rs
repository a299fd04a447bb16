//! Numbers as tools print them and as spreadsheets print them again.

use super::pattern;

/// The mark that a row puts before decimals. The other mark then groups thousands.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Decimal {
    Point,
    Comma,
    /// A lone mark of either kind is decimal, since no tool groups the digits of a figure.
    Unknown,
}

impl Decimal {
    /// The mark of the first number among `words` that can be read in only one way.
    pub fn of<'a>(words: impl IntoIterator<Item = &'a str>) -> Self {
        let telling = |word: &'a str| {
            let mark = word.rfind(['.', ','])?;
            (!is_grouped(word) && Self::Unknown.figure(word).is_some()).then(|| &word[mark..=mark])
        };
        match words.into_iter().find_map(telling) {
            Some(",") => Self::Comma,
            Some(_) => Self::Point,
            None => Self::Unknown,
        }
    }

    /// A finite number, such as `12.9`, `12,9`, `1.6e+07`, `1,024.5` or `1 024,5`.
    pub fn figure(self, word: &str) -> Option<f64> {
        if self != Self::Comma
            && let Ok(number) = word.parse::<f64>()
        {
            return number.is_finite().then_some(number);
        }
        let word = bare(word)?;
        let marks = word.matches(['.', ',']).count();
        let is_grouping = |mark| word.contains(mark) && is_grouped(&word);
        let spelled = match self {
            Self::Point if is_grouping(',') => word.replace(',', ""),
            Self::Comma if is_grouping('.') => word.replace('.', ""),
            _ if marks <= 1 => word.replace(',', "."),
            _ if is_grouped(&word) => word.replace(['.', ','], ""),
            _ => {
                let (whole, decimals) = word.rsplit_once(['.', ','])?;
                is_grouped(whole)
                    .then(|| format!("{}.{decimals}", whole.replace(['.', ','], "")))?
            }
        };
        spelled.parse().ok().filter(|number: &f64| number.is_finite())
    }

    /// A figure that is not negative, as every time and rate is.
    pub fn quantity(self, word: &str) -> Option<f64> {
        self.figure(word).filter(|number| number.is_sign_positive())
    }
}

/// A whole number that is not negative, such as `1024`, `1,024`, `1024.0` or `1.04858e+06`.
pub fn count(word: &str) -> Option<u64> {
    word.parse().ok().filter(|number| *number < 1 << 53).or_else(|| {
        let word = bare(word)?;
        // In `1.000` the mark may group digits or pad them with zeros.
        let word = if is_grouped(&word) { word.replace(['.', ','], "") } else { word };
        let number = Decimal::Unknown.quantity(&word)?;
        (number.fract() == 0.0 && number < 2f64.powi(53)).then_some(number as u64)
    })
}

/// A size in bytes, and whether scientific notation had dropped some of its digits. It is then the
/// power of two that rounds to what was printed, if there is one.
pub fn size(word: &str) -> Option<(u64, bool)> {
    let printed = count(word)?;
    let Some((mantissa, _)) = word.split_once(['e', 'E']) else { return Some((printed, false)) };
    let digits = mantissa.bytes().filter(u8::is_ascii_digit).count() as u32;
    let last_digit = 10u64.pow((printed.max(1).ilog10() + 1).saturating_sub(digits));
    let power = 2f64.powf((printed as f64).log2().round()) as u64;
    let is_power = digits > 1 && power.abs_diff(printed) <= last_digit / 2;
    Some((if is_power { power } else { printed }, last_digit > 1))
}

/// `true` and `false` as programs and spreadsheets in several languages write them.
pub fn boolean(word: &str) -> Option<bool> {
    match word.to_lowercase().as_str() {
        "true" | "yes" | "y" | "1" | "wahr" | "vrai" | "verdadero" => Some(true),
        "false" | "no" | "n" | "0" | "falsch" | "faux" | "falso" => Some(false),
        _ => None,
    }
}

/// Less the marks that only ever group digits or force a cell to be text.
fn bare(word: &str) -> Option<String> {
    let word = word.trim_start_matches(['\'', '=', '"']);
    word.starts_with(|c: char| c.is_ascii_digit() || "+-−.,".contains(c)).then(|| {
        let is_spacer = |c: char| c.is_whitespace() || "'’".contains(c);
        let spaced = pattern!(r"^[1-9][0-9]{0,2}([\s'’][0-9]{3})+([.,][0-9]+)?$").is_match(word);
        if spaced { word.replace(is_spacer, "") } else { word.replace('−', "-") }
    })
}

/// Whether one kind of mark divides the word into thousands.
fn is_grouped(word: &str) -> bool {
    pattern!(r"^[1-9][0-9]{0,2}((,[0-9]{3})+|(\.[0-9]{3})+)$").is_match(word)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_row_decides_what_a_lone_mark_means() {
        let read = |row: [&str; 2]| Decimal::of(row).figure(row[0]);
        assert_eq!(read(["33,646", "0.25"]), Some(33646.0));
        assert_eq!(read(["33.646", "0,25"]), Some(33646.0));
        assert_eq!(read(["33,646", "0,25"]), Some(33.646));
        assert_eq!(read(["33.646", "0.25"]), Some(33.646));
        assert_eq!(read(["1.033,5", "x"]), Some(1033.5));
        assert_eq!(read(["1,6E+07", "x"]), Some(1.6e7));
    }

    #[test]
    fn refuses_what_is_no_number() {
        for word in ["", "nan", "inf", "1e999", "1,2,3", "1.2.3", "12 34", "0x10", "-"] {
            assert_eq!(Decimal::Unknown.figure(word), None, "{word}");
        }
        assert_eq!([count("-1"), count("1.5"), count("1e30")], [None; 3]);
    }

    #[test]
    fn a_rounded_size_finds_its_power_of_two() {
        assert_eq!(size("1.07E+09"), Some((1 << 30, true)));
        assert_eq!(size("3.20E+07"), Some((32_000_000, true)));
        assert_eq!(size("1.073741824e9"), Some((1 << 30, false)));
        assert_eq!(size("1,048,576"), Some((1 << 20, false)));
    }
}
