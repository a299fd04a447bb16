//! Maps of named values: a case, or what was observed.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use compact_str::CompactString;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use utoipa::openapi::{RefOr, Schema};
use utoipa::{PartialSchema, ToSchema};

use crate::Value;

/// Named values in the order of their names. Clones share their memory until one is changed, since
/// a large run has many measurements and few different cases.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Fields(Arc<Vec<(CompactString, Value)>>);

impl Fields {
    pub fn new() -> Self {
        Self::default()
    }

    fn position(&self, key: &str) -> Result<usize, usize> {
        self.0.binary_search_by(|(own, _)| own.as_str().cmp(key))
    }

    #[must_use]
    pub fn with(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.set(key, value);
        self
    }

    pub fn set(&mut self, key: &str, value: impl Into<Value>) {
        let value = value.into();
        match self.position(key) {
            Ok(at) if self.0[at].1 == value => {}
            Ok(at) => Arc::make_mut(&mut self.0)[at].1 = value,
            Err(at) => Arc::make_mut(&mut self.0).insert(at, (key.into(), value)),
        }
    }

    /// Sets `key` if the value is known. What is unknown stays absent.
    pub fn set_known(&mut self, key: &str, value: Option<impl Into<Value>>) {
        if let Some(value) = value {
            self.set(key, value);
        }
    }

    /// Sets every entry of `other`.
    pub fn set_all(&mut self, other: &Self) {
        other.iter().for_each(|(key, value)| self.set(key, value.clone()));
    }

    pub fn remove(&mut self, key: &str) -> Option<Value> {
        let at = self.position(key).ok()?;
        Some(Arc::make_mut(&mut self.0).remove(at).1)
    }

    pub fn retain(&mut self, keep: impl Fn(&str, &Value) -> bool) {
        if !self.iter().all(|(key, value)| keep(key, value)) {
            Arc::make_mut(&mut self.0).retain(|(key, value)| keep(key, value));
        }
    }

    pub fn get(&self, key: &str) -> Option<&Value> {
        // Among few names, comparing lengths settles most of them sooner than ordering does.
        if self.len() <= 16 {
            return self.iter().find(|(own, _)| *own == key).map(|(_, value)| value);
        }
        self.position(key).ok().map(|at| &self.0[at].1)
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.get(key)?.as_str()
    }

    pub fn count(&self, key: &str) -> Option<u64> {
        self.get(key)?.as_u64()
    }

    pub fn number(&self, key: &str) -> Option<f64> {
        self.get(key)?.as_f64()
    }

    pub fn flag(&self, key: &str) -> Option<bool> {
        self.get(key)?.as_bool()
    }

    /// The text under `key` as a word of some enum.
    pub fn word<T: FromStr>(&self, key: &str) -> Option<T> {
        self.text(key)?.parse().ok()
    }

    /// Whether every entry of `part` is here too.
    pub fn includes(&self, part: &Self) -> bool {
        part.iter().all(|(key, value)| self.get(key) == Some(value))
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value))
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.iter().map(|(key, _)| key)
    }

    pub fn values(&self) -> impl Iterator<Item = &Value> {
        self.iter().map(|(_, value)| value)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl fmt::Display for Fields {
    /// `key=value` pairs, separated by spaces.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pairs: Vec<String> = self.iter().map(|(key, value)| format!("{key}={value}")).collect();
        f.pad(&pairs.join(" "))
    }
}

impl fmt::Debug for Fields {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

impl<K: AsRef<str>> FromIterator<(K, Value)> for Fields {
    /// Of two entries with one name, the later counts.
    fn from_iter<I: IntoIterator<Item = (K, Value)>>(entries: I) -> Self {
        let entries = entries.into_iter().map(|(key, value)| (key.as_ref().into(), value));
        let mut entries: Vec<(CompactString, Value)> = entries.collect();
        entries.reverse();
        entries.sort_by(|a, b| a.0.cmp(&b.0));
        entries.dedup_by(|a, b| a.0 == b.0);
        entries.shrink_to_fit();
        Self(Arc::new(entries))
    }
}

impl Serialize for Fields {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl<'de> Deserialize<'de> for Fields {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Entries;

        impl<'de> de::Visitor<'de> for Entries {
            type Value = Fields;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a map")
            }

            fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<Fields, A::Error> {
                std::iter::from_fn(|| map.next_entry::<CompactString, Value>().transpose())
                    .collect()
            }
        }

        deserializer.deserialize_map(Entries)
    }
}

/// Named values.
#[derive(ToSchema)]
#[expect(dead_code, reason = "only its schema is used")]
struct Written(BTreeMap<String, Value>);

impl PartialSchema for Fields {
    fn schema() -> RefOr<Schema> {
        Written::schema()
    }
}

impl ToSchema for Fields {
    fn schemas(schemas: &mut Vec<(String, RefOr<Schema>)>) {
        Written::schemas(schemas);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_leaves_clones_alone() {
        let original = Fields::new().with("b", 2).with("a", 1);
        let mut changed = original.clone();
        changed.set("a", 3);
        changed.retain(|key, _| key != "b");
        assert_eq!((original.to_string(), changed.to_string()), ("a=1 b=2".into(), "a=3".into()));
    }

    #[test]
    fn json_is_read_in_any_order_and_the_last_repeat_counts() {
        let read: Fields = serde_json::from_str(r#"{"b":1,"a":"x","b":2}"#).unwrap();
        assert_eq!(serde_json::to_string(&read).unwrap(), r#"{"a":"x","b":2}"#);
    }
}
