//! A place in the text of an expression.

pub struct Cursor<'a> {
    text: &'a str,
    rest: &'a str,
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, rest: text }
    }

    pub fn peek(&self) -> Option<char> {
        self.rest.chars().next()
    }

    pub fn take(&mut self) -> Option<char> {
        let character = self.peek()?;
        self.rest = &self.rest[character.len_utf8()..];
        Some(character)
    }

    /// Moves past `token` if it comes next.
    pub fn eat(&mut self, token: &str) -> bool {
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    pub fn skip_space(&mut self) -> &mut Self {
        self.rest = self.rest.trim_start();
        self
    }

    pub fn expect(&mut self, token: &str) -> Result<(), String> {
        if self.skip_space().eat(token) { Ok(()) } else { Err(self.expected(token)) }
    }

    pub fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        self.advance(self.rest.find(|character| !wanted(character)))
    }

    /// The text up to `opener` or the end.
    pub fn take_until(&mut self, opener: &str) -> &'a str {
        self.advance(self.rest.find(opener))
    }

    fn advance(&mut self, end: Option<usize>) -> &'a str {
        let taken;
        (taken, self.rest) = self.rest.split_at(end.unwrap_or(self.rest.len()));
        taken
    }

    /// A string in single or double quotes, if one comes next.
    pub fn string(&mut self) -> Result<Option<String>, String> {
        let Some(quote @ ('"' | '\'')) = self.peek() else { return Ok(None) };
        self.take();
        let mut string = String::new();
        loop {
            match self.take().ok_or_else(|| self.expected("a closing quote"))? {
                '\\' => string.extend(self.take().map(|escaped| match escaped {
                    'n' => '\n',
                    'r' => '\r',
                    't' => '\t',
                    other => other,
                })),
                character if character == quote => return Ok(Some(string)),
                character => string.push(character),
            }
        }
    }

    /// Gives the place and not the text, which may have a password written into it.
    pub fn expected(&self, what: &str) -> String {
        let read = &self.text[..self.text.len() - self.rest.len()];
        match self.rest {
            "" => format!("expected {what} at the end"),
            _ => format!("expected {what} at character {}", read.chars().count() + 1),
        }
    }
}
