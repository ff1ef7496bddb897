//! What must be refused before a text is parsed into a tree.

use toml_parser::decoder::Encoding;
use toml_parser::lexer::{Token, TokenKind};
use toml_parser::parser::{EventReceiver, parse_document};
use toml_parser::{ErrorSink, Source, Span};

use super::tree::{MOST_LEVELS, too_deep};

/// The offset of the first thing that rules `text` out, and what is wrong there.
pub(super) fn obstacle(text: &str) -> Option<(usize, String)> {
    let tokens = Source::new(text).lex().into_vec();
    if let Some(at) = undecoded(text, &tokens) {
        let advice = "this is not text in UTF-8: save the file as UTF-8";
        return Some((at, advice.into()));
    }
    let mut depth = Depth::default();
    parse_document(&tokens, &mut depth, &mut ());
    depth.too_deep.map(|at| (at, too_deep()))
}

/// Finds a NUL, which no text has, or bytes that did not decode outside a comment.
fn undecoded(text: &str, tokens: &[Token]) -> Option<usize> {
    let mut code = (tokens.iter()).filter(|token| token.kind() != TokenKind::Comment);
    text.find('\0').or_else(|| {
        code.find_map(|token| {
            let span = token.span();
            let within = text[span.start()..span.end()].find(char::REPLACEMENT_CHARACTER)?;
            Some(span.start() + within)
        })
    })
}

/// Follows how deep each value lies. The parser limits dotted keys and brackets
/// apart, but they multiply, and a tree is dropped by recursion.
#[derive(Default)]
struct Depth {
    /// The level of the table that the last header began.
    header: usize,
    /// The level of each inline table or array that is open.
    open: Vec<usize>,
    /// The parts of the key that is being read.
    parts: usize,
    /// Whether the next part follows a dot, and so belongs to the same key.
    after_dot: bool,
    too_deep: Option<usize>,
}

impl Depth {
    fn level(&self) -> usize {
        self.open.last().unwrap_or(&self.header) + self.parts
    }

    fn is_allowed(&mut self, level: usize, span: Span) -> bool {
        if level > MOST_LEVELS {
            self.too_deep.get_or_insert(span.start());
        }
        self.too_deep.is_none()
    }

    /// Opens a bracket. Each is a level at least, though an array's items have no key.
    fn enter(&mut self, span: Span) -> bool {
        let level = self.level() + usize::from(self.parts == 0);
        self.open.push(level);
        self.parts = 0;
        self.is_allowed(level, span)
    }

    fn leave(&mut self) {
        self.open.pop();
        self.parts = 0;
    }
}

impl EventReceiver for Depth {
    fn std_table_open(&mut self, _: Span, _: &mut dyn ErrorSink) {
        self.header = 0;
    }

    fn std_table_close(&mut self, _: Span, _: &mut dyn ErrorSink) {
        self.header = std::mem::take(&mut self.parts);
    }

    fn array_table_open(&mut self, span: Span, errors: &mut dyn ErrorSink) {
        self.std_table_open(span, errors);
    }

    fn array_table_close(&mut self, span: Span, errors: &mut dyn ErrorSink) {
        self.std_table_close(span, errors);
    }

    fn inline_table_open(&mut self, span: Span, _: &mut dyn ErrorSink) -> bool {
        self.enter(span)
    }

    fn inline_table_close(&mut self, _: Span, _: &mut dyn ErrorSink) {
        self.leave();
    }

    fn array_open(&mut self, span: Span, _: &mut dyn ErrorSink) -> bool {
        self.enter(span)
    }

    fn array_close(&mut self, _: Span, _: &mut dyn ErrorSink) {
        self.leave();
    }

    fn simple_key(&mut self, span: Span, _: Option<Encoding>, _: &mut dyn ErrorSink) {
        self.parts = match std::mem::take(&mut self.after_dot) {
            true => self.parts + 1,
            false => 1,
        };
        self.is_allowed(self.level(), span);
    }

    fn key_sep(&mut self, _: Span, _: &mut dyn ErrorSink) {
        self.after_dot = true;
    }
}
