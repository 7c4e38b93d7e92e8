//! The parser's events become nodes. Aliases are copies, so all that they add is counted first.

use std::collections::{BTreeMap, BTreeSet};

use import_common::{Map, Node, Refusal};
use saphyr_parser::{Event, Parser, ScalarStyle, Span, StrInput, Tag};

use crate::javascript;

const MAX_VALUES: usize = 1_000_000;
const MAX_DEPTH: usize = 64;
/// Bytes of memory, roughly, for the copies that anchors and aliases make.
const MAX_COPIED: usize = 16 << 20;
const NODE_BYTES: usize = 32;

pub fn documents(text: &str) -> Result<Vec<Node>, Refusal> {
    let mut reader = Reader {
        parser: Parser::new_from_str(text),
        anchors: BTreeMap::new(),
        span: Span::default(),
        values: 0,
        copied: 0,
    };
    let mut documents = Vec::new();
    loop {
        match reader.event()? {
            Event::StreamEnd => return Ok(documents),
            Event::DocumentStart(_) => documents.extend(reader.value(0)?.map(|value| value.node)),
            _ => {}
        }
    }
}

struct Reader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    anchors: BTreeMap<usize, Measured>,
    span: Span,
    values: usize,
    copied: usize,
}

#[derive(Clone)]
struct Measured {
    node: Node,
    bytes: usize,
    height: usize,
}

impl<'a> Reader<'a> {
    fn event(&mut self) -> Result<Event<'a>, Refusal> {
        match self.parser.next_event() {
            None => Ok(Event::StreamEnd),
            Some(Ok((event, span))) => {
                self.span = span;
                Ok(event)
            }
            Some(Err(error)) => {
                self.span = Span::empty(*error.marker());
                Err(self.refusal(error.info()))
            }
        }
    }

    /// The next value, or none at the end of a collection.
    fn value(&mut self, depth: usize) -> Result<Option<Measured>, Refusal> {
        self.check_depth(depth)?;
        self.values += 1;
        if self.values > MAX_VALUES {
            return Err(self.refusal(&format!("it has over {MAX_VALUES} values")));
        }
        let (anchor, value) = match self.event()? {
            Event::Scalar(text, style, anchor, tag) => {
                let node = scalar(&text, style, tag.as_deref());
                (anchor, Measured { node, bytes: NODE_BYTES + text.len(), height: 0 })
            }
            Event::SequenceStart(anchor, _) => (anchor, self.collection(depth, Node::List)?),
            Event::MappingStart(anchor, _) => (anchor, self.collection(depth, mapping)?),
            Event::Alias(anchor) => {
                let Some(&Measured { bytes, height, .. }) = self.anchors.get(&anchor) else {
                    return Err(self.refusal("an alias stands inside its own anchor"));
                };
                self.check_depth(depth + height)?;
                self.count_copy(bytes)?;
                (0, self.anchors[&anchor].clone())
            }
            _ => return Ok(None),
        };
        if anchor != 0 {
            self.count_copy(value.bytes)?;
            self.anchors.insert(anchor, value.clone());
        }
        Ok(Some(value))
    }

    fn collection(
        &mut self,
        depth: usize,
        make: fn(Vec<Node>) -> Node,
    ) -> Result<Measured, Refusal> {
        let (mut items, mut bytes, mut height) = (Vec::new(), NODE_BYTES, 1);
        while let Some(item) = self.value(depth + 1)? {
            bytes += item.bytes;
            height = height.max(item.height + 1);
            items.push(item.node);
        }
        items.shrink_to_fit();
        Ok(Measured { node: make(items), bytes, height })
    }

    fn check_depth(&self, depth: usize) -> Result<(), Refusal> {
        if depth > MAX_DEPTH {
            return Err(self.refusal(&format!("values are nested over {MAX_DEPTH} deep")));
        }
        Ok(())
    }

    fn count_copy(&mut self, bytes: usize) -> Result<(), Refusal> {
        self.copied += bytes;
        if self.copied > MAX_COPIED {
            return Err(self.refusal("its aliases expand to over 16 MiB"));
        }
        Ok(())
    }

    fn refusal(&self, cause: &str) -> Refusal {
        let (line, column) = (self.span.start.line(), self.span.start.col() + 1);
        Refusal { language: "YAML", line, column, cause: cause.to_owned() }
    }
}

fn scalar(text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Node {
    let is_number = || {
        text.bytes().all(|byte| byte.is_ascii_digit() || b"-.".contains(&byte))
            && text.contains(|each: char| each.is_ascii_digit())
    };
    match (tag.map(|tag| tag.suffix.as_str()), text) {
        (Some("js"), _) => javascript::node(text),
        (Some("str"), _) => text.into(),
        _ if style != ScalarStyle::Plain => text.into(),
        (_, "" | "~" | "null" | "Null" | "NULL") => Node::Null,
        (_, "true" | "True" | "TRUE") => Node::Bool(true),
        (_, "false" | "False" | "FALSE") => Node::Bool(false),
        _ if is_number() => Node::Number(text.to_owned()),
        _ => text.into(),
    }
}

/// Pairs keys with values, and adds what `<<` merges in where no key says otherwise.
fn mapping(keys_and_values: Vec<Node>) -> Node {
    let mut map = Map(Vec::with_capacity(keys_and_values.len() / 2));
    let mut merged = Vec::new();
    let mut nodes = keys_and_values.into_iter();
    while let (Some(key), Some(value)) = (nodes.next(), nodes.next()) {
        match (key.text().unwrap_or_default(), value) {
            ("<<", Node::List(sources)) => merged.extend(sources),
            ("<<", source) => merged.push(source),
            (key, value) => map.push(key, value),
        }
    }
    if !merged.is_empty() {
        let mut keys: BTreeSet<_> = map.0.iter().map(|(key, _)| key.clone()).collect();
        let members = merged.iter().flat_map(Node::members);
        map.0.extend(members.filter(|(key, _)| keys.insert(key.clone())).cloned());
    }
    map.into()
}
