//! Rewriting the user's code as tokens, so that it need not parse yet.

use proc_macro2::{Delimiter, Group, Ident, Literal, Span, TokenStream, TokenTree};
use syn::{Expr, LitStr};

/// What `self` is called inside an attempt. `#[async_trait]` uses the same name.
pub(super) const SELF: &str = "__self";

/// Renames `self` as a value, in format strings too, but not in nested functions.
/// Each use keeps its span, and with it the hygiene of the `self` that it was.
pub(super) fn rename_self(tokens: TokenStream) -> TokenStream {
    rename(tokens, None)
}

/// `format_from` is the first argument that may be a format string, if these
/// are the arguments of a macro.
fn rename(tokens: TokenStream, mut format_from: Option<usize>) -> TokenStream {
    let mut tokens: Vec<_> = tokens.into_iter().collect();
    let (mut in_item, mut argument) = (false, 0);
    for index in 0..tokens.len() {
        let (before, rest) = tokens.split_at_mut(index);
        let [token, after @ ..] = rest else { break };
        match token {
            TokenTree::Punct(punct) if punct.as_char() == ';' => in_item = false,
            TokenTree::Group(group) if in_item => in_item = group.delimiter() != Delimiter::Brace,
            _ if in_item => {}
            TokenTree::Ident(word) if word == "fn" || word == "use" => {
                in_item = matches!(after.first(), Some(TokenTree::Ident(_)));
            }
            TokenTree::Ident(word) if word == "self" && !starts_with_path_separator(after) => {
                *word = Ident::new(SELF, word.span());
            }
            TokenTree::Punct(punct) if punct.as_char() == ',' => argument += 1,
            TokenTree::Literal(text)
                if format_from.is_some_and(|first| argument >= first)
                    && before.last().is_none_or(|last| is_punct(last, ',')) =>
            {
                if let Some(renamed) = rename_in_format(text) {
                    *text = renamed;
                    format_from = None;
                }
            }
            TokenTree::Group(group) if group.to_string().contains("self") => {
                let format_from = match group.delimiter() {
                    Delimiter::None => format_from.filter(|first| argument >= *first).map(|_| 0),
                    Delimiter::Parenthesis => first_format_argument(before),
                    Delimiter::Brace | Delimiter::Bracket => None,
                };
                *group = regroup(group, rename(group.stream(), format_from));
            }
            _ => {}
        }
    }
    keep_precedence_here(tokens)
}

fn first_format_argument(before_arguments: &[TokenTree]) -> Option<usize> {
    let [.., TokenTree::Ident(name), bang] = before_arguments else {
        return None;
    };
    let name = name.to_string();
    let is_macro = is_punct(bang, '!') && !["if", "while", "return", "match"].contains(&&*name);
    let compares = name.ends_with("assert_eq") || name.ends_with("assert_ne");
    is_macro.then_some(if compares { 2 } else { 0 })
}

/// `None` if `literal` is not a string with a placeholder.
fn rename_in_format(literal: &Literal) -> Option<Literal> {
    let text = syn::parse2::<LitStr>(TokenTree::from(literal.clone()).into());
    let text = text.ok()?.value();
    let rename = |part: &str| {
        part.replace("{self}", &format!("{{{SELF}}}"))
            .replace("{self:", &format!("{{{SELF}:"))
    };
    let renamed = text.split("{{").map(rename).collect::<Vec<_>>().join("{{");
    if renamed == text {
        return text.contains('{').then(|| literal.clone());
    }
    let mut renamed = Literal::string(&renamed);
    renamed.set_span(literal.span());
    Some(renamed)
}

/// Puts parentheses around the `$expr` fragments that need them. The compiler
/// ignores the invisible group of a fragment once a macro has handled it, which
/// would turn `$sum * 2` into `a + b * 2`.
pub(super) fn keep_precedence(tokens: TokenStream) -> TokenStream {
    let descend = |token| match token {
        TokenTree::Group(group) => regroup(&group, keep_precedence(group.stream())).into(),
        other => other,
    };
    keep_precedence_here(tokens.into_iter().map(descend).collect())
}

fn keep_precedence_here(mut tokens: Vec<TokenTree>) -> TokenStream {
    for index in 0..tokens.len() {
        let has_suffix = tokens.get(index + 1).is_some_and(|next| match next {
            TokenTree::Group(group) => group.delimiter() != Delimiter::Brace,
            _ => is_punct(next, '.') || is_punct(next, '?'),
        });
        if let TokenTree::Group(group) = &mut tokens[index]
            && group.delimiter() == Delimiter::None
            && match syn::parse2(group.stream()) {
                Ok(Expr::Binary(_) | Expr::Cast(_) | Expr::Range(_)) => true,
                Ok(Expr::Unary(_) | Expr::Reference(_) | Expr::Closure(_)) => has_suffix,
                _ => false,
            }
        {
            let span = Span::call_site().located_at(group.span());
            *group = Group::new(Delimiter::Parenthesis, group.stream());
            group.set_span(span);
        }
    }
    tokens.into_iter().collect()
}

fn regroup(group: &Group, tokens: TokenStream) -> Group {
    let mut new = Group::new(group.delimiter(), tokens);
    new.set_span(group.span());
    new
}

fn starts_with_path_separator(tokens: &[TokenTree]) -> bool {
    matches!(tokens, [first, second, ..] if is_punct(first, ':') && is_punct(second, ':'))
}

fn is_punct(token: &TokenTree, wanted: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == wanted)
}
