//! brush-parser, fenced so that no command can make it loop, overflow the stack or take exponential time.

use std::panic::catch_unwind;

use brush_parser::ast::Program;
use brush_parser::{ParserOptions, Token, parse_tokens, uncached_tokenize_str};

/// Bounds the tokenizer's recursion. Quoted ones count too, which is why it is generous.
const MAX_EXPANSIONS: usize = 100;
/// Bounds the parser's recursion.
const MAX_BLOCKS: usize = 50;

const OPENS_BLOCK: [&str; 6] = ["(", "{", "if", "while", "until", "for"];
const PRECEDES_COMMAND: [&str; 9] = ["{", "!", "if", "then", "elif", "else", "while", "until", "do"];
const OTHER_KEYWORDS: [&str; 4] = ["for", "}", "fi", "done"];
const UNSUPPORTED: [&str; 5] = ["case", "[[", "function", "coproc", "time"];

fn options() -> ParserOptions {
    ParserOptions { enable_extended_globbing: false, ..ParserOptions::default() }
}

/// Splits a command line into words and operators. The last token is a newline.
pub(super) fn tokenize(command: &str) -> Result<Vec<Token>, String> {
    let expansions: usize = ["$(", "${", "$["].iter().map(|opener| command.matches(opener).count()).sum();
    if expansions > MAX_EXPANSIONS {
        return Err(format!("`$(`, `${{` and `$[` appear more than {MAX_EXPANSIONS} times. Split the command."));
    }
    // Without a word at the very end, an empty here-document delimiter keeps the tokenizer going for ever.
    let padded = format!("{command}\n:");
    let mut tokens = guarded(|| uncached_tokenize_str(&padded, &options().tokenizer_options()))?;
    tokens.pop();
    match tokens.last() {
        Some(Token::Operator(newline, _)) if newline == "\n" => Ok(tokens),
        _ => Err("the command ends in the middle of a line. Remove the final backslash.".into()),
    }
}

/// Parses a command line, or says why it cannot be checked.
pub(super) fn parse(command: &str) -> Result<Program, String> {
    let mut tokens = tokenize(command)?;
    screen(&mut tokens)?;
    guarded(|| parse_tokens(&tokens, &options()))
}

/// The parser panics on a few inputs, such as a descriptor number that overflows.
fn guarded<T, E: ToString>(step: impl FnOnce() -> Result<T, E> + std::panic::UnwindSafe) -> Result<T, String> {
    let cause = match catch_unwind(step) {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(error)) => error.to_string(),
        Err(_) => "syntax error".into(),
    };
    Err(format!("it is not valid shell syntax: {cause}."))
}

/// Keeps from the parser the constructs on which it backtracks. None of them would be accepted anyway.
fn screen(tokens: &mut [Token]) -> Result<(), String> {
    let mut blocks = 0;
    let mut starts_command = true;
    // After a program's name, a keyword is an ordinary word.
    let mut in_arguments = false;
    let mut previous = "";
    let mut tokens = tokens.iter_mut();
    while let Some(token) = tokens.next() {
        let is_operator = matches!(token, Token::Operator(..));
        let (Token::Operator(text, _) | Token::Word(text, _)) = token;
        if !is_operator && looks_like_array_element(text) {
            text.insert_str(0, "''");
        }
        let text = text.as_str();
        match (previous, text) {
            ("(", "(") => return Err("`((` cannot be checked. Use `{ ...; }` to group commands.".into()),
            ("<" | ">", "(") => {
                return Err("process substitution cannot be checked. Use a pipe or separate calls.".into());
            }
            (_, "<<" | "<<-") => {
                // The delimiter, the body and the delimiter again are data.
                tokens.nth(2);
            }
            _ if starts_command && UNSUPPORTED.contains(&text) => {
                return Err(format!("`{text}` cannot be checked. Leave it out, or quote it if it is an argument."));
            }
            _ => {}
        }
        let ends_command = is_operator && !text.contains(['<', '>']);
        let is_keyword = PRECEDES_COMMAND.contains(&text) || OTHER_KEYWORDS.contains(&text);
        let names_program = starts_command && !is_operator && !is_keyword && previous != ")";
        in_arguments = !ends_command && (in_arguments || names_program);
        blocks += usize::from(!in_arguments && OPENS_BLOCK.contains(&text));
        if blocks > MAX_BLOCKS {
            return Err(format!("it has more than {MAX_BLOCKS} blocks. Split the command."));
        }
        starts_command = ends_command || (!in_arguments && PRECEDES_COMMAND.contains(&text));
        previous = text;
    }
    Ok(())
}

fn looks_like_array_element(word: &str) -> bool {
    word.split_once('[').is_some_and(|(name, _)| is_name(name))
}

/// Whether `text` can name a shell variable.
pub(super) fn is_name(text: &str) -> bool {
    text.starts_with(|first: char| !first.is_ascii_digit()) && text.chars().all(is_name_character)
}

pub(super) fn is_name_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}
