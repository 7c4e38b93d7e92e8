//! JSON as people write it: with comments, trailing commas, bare keys and single quotes.

use jsonc_parser::ast::Value;
use jsonc_parser::errors::{ParseError, ParseErrorKind};
use jsonc_parser::tokens::Token;
use jsonc_parser::{ParseOptions, Scanner, parse_to_ast};

use crate::{Map, Node, Refusal};

/// How a text begins, comments aside.
#[derive(PartialEq)]
pub enum Opening {
    /// An object, or an array of objects.
    Document,
    /// `"key":`, as when members were copied without their braces.
    Member,
    Other,
}

pub fn opening(text: &str) -> Opening {
    let mut scanner = Scanner::new(text, &Default::default());
    let mut tokens = std::iter::from_fn(|| scanner.scan().ok().flatten())
        .filter(|token| !matches!(token, Token::CommentLine(_) | Token::CommentBlock(_)))
        .skip_while(|token| matches!(token, Token::Comma));
    match (tokens.next(), tokens.next(), tokens.next()) {
        (Some(Token::OpenBrace), ..) => Opening::Document,
        (Some(Token::OpenBracket), Some(Token::OpenBrace), _) => Opening::Document,
        (Some(Token::String(_) | Token::Word(_)), Some(Token::Colon), Some(Token::OpenBrace)) => {
            Opening::Member
        }
        (
            Some(Token::String(_)),
            Some(Token::Colon),
            Some(Token::String(_) | Token::OpenBracket),
        ) => Opening::Member,
        _ => Opening::Other,
    }
}

pub fn parse(text: &str) -> Result<Node, Refusal> {
    if opening(text) == Opening::Member {
        let members = text.trim_start().strip_prefix(',').unwrap_or(text);
        let skipped = text.len() - members.len();
        parse_exactly(&format!("{{{members}\n}}")).map_err(|error| {
            refusal(text, skipped + error.range().start.saturating_sub(1), error.kind())
        })
    } else {
        parse_exactly(text).map_err(|error| refusal(text, error.range().start, error.kind()))
    }
}

fn parse_exactly(text: &str) -> Result<Node, ParseError> {
    let options = ParseOptions {
        allow_missing_commas: false,
        // These would quietly turn "C:\Users" into "C:Users".
        allow_extended_string_escapes: false,
        ..ParseOptions::default()
    };
    Ok(parse_to_ast(text, &Default::default(), &options)?.value.map(node).unwrap_or_default())
}

fn refusal(text: &str, offset: usize, kind: &ParseErrorKind) -> Refusal {
    let cause = kind.to_string().to_lowercase();
    let hint = if cause.contains("escape") { " (write each backslash twice)" } else { "" };
    Refusal::syntax_at("JSON", text, offset, format!("{cause}{hint}"))
}

fn node(value: Value) -> Node {
    match value {
        Value::NullKeyword(_) => Node::Null,
        Value::BooleanLit(flag) => Node::Bool(flag.value),
        Value::NumberLit(number) => Node::Number(number.value.to_owned()),
        Value::StringLit(text) => Node::Text(text.value.into_owned()),
        Value::Array(array) => Node::List(array.elements.into_iter().map(node).collect()),
        Value::Object(object) => {
            let members = object.properties.into_iter();
            Map(members.map(|member| (member.name.into_string(), node(member.value))).collect())
                .into()
        }
    }
}
