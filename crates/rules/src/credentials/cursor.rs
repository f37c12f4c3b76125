//! A position in the text of an expression.

#[derive(Clone)]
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
        let bytes = self.bytes()?;
        bytes.map(String::from_utf8).transpose().map_err(|_| self.expected("a string whose escapes give UTF-8"))
    }

    /// The same as bytes, which the escapes `\xff` and `\377` may make invalid as UTF-8.
    pub fn bytes(&mut self) -> Result<Option<Vec<u8>>, String> {
        let Some(quote @ ('"' | '\'')) = self.peek() else { return Ok(None) };
        self.take();
        let mut bytes = Vec::new();
        loop {
            bytes.extend(self.take_while(|character| character != quote && character != '\\').bytes());
            if self.take().ok_or_else(|| self.expected("a closing quote"))? == quote {
                return Ok(Some(bytes));
            }
            let start = self.clone();
            bytes.extend(self.escape().ok_or_else(|| start.expected(r"an escape such as \n, \\, \x41 or \u00e9"))?);
        }
    }

    /// What follows a backslash: one of Go's escapes, or punctuation that stands for itself.
    fn escape(&mut self) -> Option<Vec<u8>> {
        let byte = |code: u32| u8::try_from(code).ok().map(|byte| vec![byte]);
        if self.peek()?.is_digit(8) {
            return byte(self.digits(3, 8)?);
        }
        let character = match self.take()? {
            'x' => return byte(self.digits(2, 16)?),
            'u' => char::from_u32(self.digits(4, 16)?)?,
            'U' => char::from_u32(self.digits(8, 16)?)?,
            'a' => '\x07',
            'b' => '\x08',
            'f' => '\x0c',
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            'v' => '\x0b',
            other if other.is_alphanumeric() => return None,
            other => other,
        };
        Some(character.to_string().into())
    }

    fn digits(&mut self, count: usize, radix: u32) -> Option<u32> {
        (0..count).try_fold(0, |code, _| Some(code * radix + self.take()?.to_digit(radix)?))
    }

    /// The message gives the position and not the text, because the text may contain a password.
    pub fn expected(&self, what: &str) -> String {
        let read = &self.text[..self.text.len() - self.rest.len()];
        match self.rest {
            "" => format!("expected {what} at the end"),
            _ => format!("expected {what} at character {}", read.chars().count() + 1),
        }
    }
}
