//! Joins the parts of one message, up to the size limit.

use bytes::Bytes;

/// How much of either end of an oversized message is kept, to find its id.
const END_BYTES: usize = 256;

#[derive(Default)]
pub enum Assembly {
    #[default]
    Empty,
    /// Most messages come in one part, and are never copied.
    One(Bytes),
    Many(Vec<u8>),
    Oversized {
        head: Vec<u8>,
        tail: Vec<u8>,
    },
}

pub enum Assembled {
    Whole(Bytes),
    Oversized { head: Vec<u8>, tail: Vec<u8> },
}

impl Assembly {
    pub fn add(&mut self, part: Bytes, limit: usize) {
        if part.is_empty() {
            return;
        }
        *self = match std::mem::take(self) {
            Self::Empty if part.len() <= limit => Self::One(part),
            Self::Empty => Self::extended(Vec::new(), &part, limit),
            Self::One(first) => Self::extended(first.to_vec(), &part, limit),
            Self::Many(joined) => Self::extended(joined, &part, limit),
            Self::Oversized { head, tail } => Self::Oversized { head, tail: tail_of(&tail, &part) },
        };
    }

    fn extended(mut joined: Vec<u8>, part: &[u8], limit: usize) -> Self {
        if joined.len() + part.len() > limit {
            let head = joined.iter().chain(part).take(END_BYTES).copied().collect();
            return Self::Oversized { head, tail: tail_of(&joined, part) };
        }
        joined.extend_from_slice(part);
        Self::Many(joined)
    }

    pub fn bytes(&self) -> usize {
        match self {
            Self::One(bytes) => bytes.len(),
            Self::Many(bytes) => bytes.len(),
            Self::Empty | Self::Oversized { .. } => 0,
        }
    }

    pub fn is_oversized(&self) -> bool {
        matches!(self, Self::Oversized { .. })
    }

    pub fn finish(&mut self) -> Assembled {
        match std::mem::take(self) {
            Self::Empty => Assembled::Whole(Bytes::new()),
            Self::One(bytes) => Assembled::Whole(bytes),
            Self::Many(bytes) => Assembled::Whole(bytes.into()),
            Self::Oversized { head, tail } => Assembled::Oversized { head, tail },
        }
    }
}

fn tail_of(first: &[u8], second: &[u8]) -> Vec<u8> {
    let second = &second[second.len().saturating_sub(END_BYTES)..];
    [&first[first.len().saturating_sub(END_BYTES - second.len())..], second].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn past_the_limit_only_the_ends_are_kept_however_it_is_split() {
        let message: Vec<u8> = (0..2000u32).map(|number| (number % 251) as u8).collect();
        for size in [1, 7, 300, 2000] {
            let assemble = |limit| {
                let mut assembly = Assembly::default();
                message.chunks(size).for_each(|part| assembly.add(part.to_vec().into(), limit));
                assembly.finish()
            };
            assert!(matches!(assemble(2000), Assembled::Whole(whole) if whole == message));
            let Assembled::Oversized { head, tail } = assemble(1999) else { panic!("it was kept") };
            assert_eq!((&head[..], &tail[..]), (&message[..256], &message[2000 - 256..]));
        }
    }
}
