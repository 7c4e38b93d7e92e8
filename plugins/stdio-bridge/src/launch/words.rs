//! Reads a command line from left to right.

pub struct Words<'a> {
    all: &'a [String],
    position: usize,
}

/// An option, and the value that was joined to it with `=`.
pub struct Flag<'a> {
    pub name: &'a str,
    pub joined: Option<&'a str>,
}

impl<'a> Words<'a> {
    pub fn new(all: &'a [String]) -> Self {
        Self { all, position: 0 }
    }

    pub fn position(&self) -> usize {
        self.position
    }

    pub fn rest(&self) -> &'a [String] {
        &self.all[self.position..]
    }

    pub fn peek(&self) -> Option<&'a str> {
        self.rest().first().map(String::as_str)
    }

    pub fn next(&mut self) -> Option<&'a str> {
        self.peek().inspect(|_| self.position += 1)
    }

    /// Takes the next word if it is `word`.
    pub fn skip(&mut self, word: &str) -> bool {
        self.peek() == Some(word) && self.next().is_some()
    }

    /// Takes a program's name, without the folder or suffix that it had on its owner's machine.
    pub fn program(&mut self) -> Option<&'a str> {
        let name = self.next()?.rsplit(['/', '\\']).next()?;
        Some(name.strip_suffix(".cmd").or(name.strip_suffix(".exe")).unwrap_or(name))
    }

    /// Takes the next word if it is an option. `--` is not one.
    pub fn flag(&mut self) -> Option<Flag<'a>> {
        let word = self.peek().filter(|word| word.starts_with('-') && *word != "--")?;
        self.position += 1;
        Some(match word.split_once('=') {
            Some((name, value)) => Flag { name, joined: Some(value) },
            None => Flag { name: word, joined: None },
        })
    }

    pub fn value_of(&mut self, flag: &Flag<'a>) -> Option<&'a str> {
        flag.joined.or_else(|| self.next())
    }
}

/// Says whether a package is named by a place on this machine, so that it can change at any time.
pub fn is_local(spec: &str) -> bool {
    spec.starts_with(['.', '/', '~']) || spec.contains("file:")
}
