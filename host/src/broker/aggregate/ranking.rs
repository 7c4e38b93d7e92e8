//! Ranks tools for a query by BM25F over their names, descriptions and parameters.

use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::fast::FixedState;
use rust_stemmers::{Algorithm, Stemmer};

use crate::protocol::Object;

/// BM25's usual constants: how soon repeats stop counting, and how much length dilutes a word.
const SATURATION: f32 = 1.2;
const DILUTION: f32 = 0.75;
/// What a word counts for, by where it stands.
const IN_NAME: f32 = 3.0;
const IN_DESCRIPTION: f32 = 1.0;
const IN_PARAMETER: f32 = 0.3;
const IN_PREFIX: f32 = 1.0;

const FILLERS: &[&str] = &[
    "a", "an", "and", "are", "as", "at", "be", "by", "can", "do", "for", "from", "how", "i", "in",
    "into", "is", "it", "its", "me", "my", "of", "on", "or", "our", "please", "that", "the",
    "this", "to", "what", "which", "with", "you",
];

/// The hash of a word's stem.
type Term = u64;

/// The words of one tool.
pub struct Terms {
    /// Those that no length dilutes, and the others.
    weights: HashMap<Term, (f32, f32)>,
    length: f32,
}

impl Terms {
    pub fn of_tool(tool: &Object) -> Self {
        let text = |object: &Object, key| object.str(key).unwrap_or_default().into_owned();
        let mut weights = HashMap::<Term, (f32, f32)>::default();
        for term in terms(&format!("{} {}", text(tool, "name"), text(tool, "title"))) {
            weights.entry(term).or_default().0 = IN_NAME;
        }
        let mut prose = vec![(text(tool, "description"), IN_DESCRIPTION)];
        let parameters = tool.object("inputSchema").and_then(|schema| schema.object("properties"));
        for (name, schema) in parameters.iter().flat_map(Object::iter) {
            let description = text(&schema.object().unwrap_or_default(), "description");
            prose.push((format!("{name} {description}"), IN_PARAMETER));
        }
        let mut length = 0.0;
        for (text, weight) in prose {
            for term in terms(&text) {
                weights.entry(term).or_default().1 += weight;
                length += weight;
            }
        }
        Self { weights, length }
    }
}

/// Returns the indices of the tools that match at all, best first. Each has its listed name.
pub fn rank(query: &str, tools: &[(&str, &Terms)]) -> Vec<usize> {
    let mut wanted = terms(query);
    wanted.sort_unstable();
    wanted.dedup();
    let count = tools.len() as f32;
    let usual_length = (tools.iter().map(|(_, tool)| tool.length).sum::<f32>() / count).max(1.0);
    // A listed name has the server's prefix, and perhaps a name that the operator gave.
    let mut stems = HashMap::default();
    let names = Vec::from_iter(tools.iter().map(|(name, _)| {
        Vec::from_iter(words(name).filter_map(|it| *stems.entry(it).or_insert_with(|| term(it))))
    }));
    let is_asked_for =
        |(name, _): &(&str, &Terms)| if *name == query.trim() { f32::MAX } else { 0.0 };
    let mut scores = Vec::from_iter(tools.iter().map(is_asked_for));
    for term in wanted {
        let weights = Vec::from_iter(tools.iter().zip(&names).map(|((_, tool), name)| {
            let (in_name, in_prose) = tool.weights.get(&term).copied().unwrap_or_default();
            let in_name = if name.contains(&term) { in_name.max(IN_PREFIX) } else { in_name };
            in_name + in_prose / (1.0 - DILUTION + DILUTION * tool.length / usual_length)
        }));
        let holders = weights.iter().filter(|weight| **weight > 0.0).count() as f32;
        let rarity = ((count - holders + 0.5) / (holders + 0.5)).ln_1p();
        for (score, weight) in scores.iter_mut().zip(weights) {
            *score += rarity * weight / (weight + SATURATION);
        }
    }
    let mut best = Vec::from_iter((0..tools.len()).filter(|index| scores[*index] > 0.0));
    best.sort_by(|one, other| scores[*other].total_cmp(&scores[*one]));
    best
}

fn terms(text: &str) -> Vec<Term> {
    words(text).filter_map(term).collect()
}

fn term(word: &str) -> Option<Term> {
    let word = word.to_lowercase();
    let stem = || Stemmer::create(Algorithm::English).stem(&word);
    (!FILLERS.contains(&&*word)).then(|| FixedState::default().hash_one(stem()))
}

/// A word in camel case counts both whole and in parts: `GitHub` is one word, `getUser` two.
fn words(text: &str) -> impl Iterator<Item = &str> {
    let whole = text.split(|it: char| !it.is_alphanumeric()).filter(|word| !word.is_empty());
    whole.flat_map(|word| {
        let parts =
            word.as_bytes().chunk_by(|a, b| !(a.is_ascii_lowercase() && b.is_ascii_uppercase()));
        let parts = parts.filter_map(|part| str::from_utf8(part).ok());
        std::iter::once(word).chain(parts.filter(move |part| *part != word))
    })
}
