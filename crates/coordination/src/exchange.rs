//! Gathers one payload from every rank, round after round.

use std::collections::BTreeMap;

use crate::message::Payloads;

/// Ranks are at most one round apart, and each repeats its last two offers.
const OPEN_ROUNDS: usize = 3;

#[derive(Debug)]
pub(crate) struct Exchange {
    ranks: usize,
    open: BTreeMap<u32, BTreeMap<u32, String>>,
    /// The newest round that is complete. Every rank has had the answers to those before it.
    complete: Option<(u32, Payloads)>,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Offered {
    Noted,
    /// This offer was the last: every rank needs the answer.
    Completed(Payloads),
    /// The round was complete already: this rank may have missed the answer.
    Repeated(Payloads),
}

impl Exchange {
    pub(crate) fn new(ranks: usize) -> Self {
        Self { ranks, open: BTreeMap::new(), complete: None }
    }

    pub(crate) fn offer(&mut self, rank: u32, round: u32, payload: String) -> Offered {
        match &self.complete {
            Some((last, payloads)) if round == *last => return Offered::Repeated(payloads.clone()),
            Some((last, _)) if round < *last => return Offered::Noted,
            _ => {}
        }
        let offers = self.open.entry(round).or_default();
        offers.insert(rank, payload);
        if offers.len() < self.ranks {
            if self.open.len() > OPEN_ROUNDS {
                self.open.pop_first();
            }
            return Offered::Noted;
        }
        let payloads: Payloads =
            std::mem::take(offers).into_iter().filter(|(_, payload)| !payload.is_empty()).collect();
        self.open.retain(|open, _| *open > round);
        self.complete = Some((round, payloads.clone()));
        Offered::Completed(payloads)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_round_completes_once_and_is_repeated_on_request() {
        let mut exchange = Exchange::new(2);
        let answer: Payloads = [(0, "id".to_owned())].into();
        assert_eq!(exchange.offer(0, 0, "id".into()), Offered::Noted);
        assert_eq!(exchange.offer(0, 0, "id".into()), Offered::Noted);
        assert_eq!(exchange.offer(1, 0, String::new()), Offered::Completed(answer.clone()));
        assert_eq!(exchange.offer(0, 1, "next".into()), Offered::Noted);
        assert_eq!(exchange.offer(1, 0, String::new()), Offered::Repeated(answer));
    }
}
