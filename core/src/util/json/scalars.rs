//! Finds where a string or a number ends. A string is read in blocks, since a branch for each escape is hard to predict.

use wide::{u8x16, u8x64};

const ODD_BITS: u64 = 0xaaaa_aaaa_aaaa_aaaa;
/// The last place in a block from which the longest escape, `\u0000`, ends inside it.
const LAST_WHOLE_ESCAPE: usize = 64 - 6;

/// How a number is written.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Notation {
    Integer,
    Fraction,
    Exponent,
}

/// The bytes from `at` on. Past the end they are NUL, which is no part of a string.
#[inline(always)]
fn block_at(bytes: &[u8], at: usize) -> [u8; 64] {
    bytes[at..].first_chunk().copied().unwrap_or_else(|| {
        let mut block = [0; 64];
        block[..bytes.len() - at].copy_from_slice(&bytes[at..]);
        block
    })
}

/// A bit for each byte that a string cannot hold as it is.
#[inline(always)]
pub(super) fn specials(block: [u8; 16]) -> u32 {
    let block = u8x16::from(block);
    let is_control = block.min(u8x16::splat(0x1f)).simd_eq(block);
    (is_control | block.simd_eq(u8x16::splat(b'"')) | block.simd_eq(u8x16::splat(b'\\'))).to_bitmask()
}

/// Where the first of those bytes is from `at` on, or else the end.
#[inline(always)]
pub(super) fn next_special(bytes: &[u8], mut at: usize) -> usize {
    while let Some(&block) = bytes[at..].first_chunk() {
        match specials(block) {
            0 => at += block.len(),
            found => return at + found.trailing_zeros() as usize,
        }
    }
    at + bytes[at..].iter().take_while(|byte| !matches!(byte, ..0x20 | b'"' | b'\\')).count()
}

/// The end of the string whose opening quote is at `start`. It may hold half of a surrogate pair, as JSON allows.
/// Its escapes are checked unless the text `IS_VALID`.
#[inline(always)]
pub(super) fn string_end<const IS_VALID: bool>(bytes: &[u8], start: usize) -> Option<usize> {
    let at = next_special(bytes, start + 1);
    if *bytes.get(at)? == b'"' { Some(at + 1) } else { end_after_escapes::<IS_VALID>(bytes, at) }
}

/// Each mask has a bit for each byte of a block, and no block starts inside an escape.
fn end_after_escapes<const IS_VALID: bool>(bytes: &[u8], mut at: usize) -> Option<usize> {
    loop {
        let block = u8x64::from(block_at(bytes, at));
        let is = |byte| block.simd_eq(u8x64::splat(byte));
        let (backslashes, quotes) = (is(b'\\').to_bitmask(), is(b'"').to_bitmask());
        // In a run of backslashes every other one opens an escape. The borrow of a subtraction finds which.
        let openers = (((backslashes << 1) | ODD_BITS).wrapping_sub(backslashes) ^ ODD_BITS) & backslashes;
        let (escaped, mut wrong) = (openers << 1, 0);
        if !IS_VALID {
            let is_within =
                |block: u8x64, first, last| block.max(u8x64::splat(first)).min(u8x64::splat(last)).simd_eq(block);
            wrong = is_within(block, 0, 0x1f).to_bitmask();
            let letters = escaped & !(backslashes | quotes);
            let units = letters & is(b'u').to_bitmask();
            if units != 0 {
                let is_hex = is_within(block, b'0', b'9') | is_within(block | u8x64::splat(0x20), b'a', b'f');
                wrong |= (units << 1 | units << 2 | units << 3 | units << 4) & !is_hex.to_bitmask();
            }
            if letters != units {
                wrong |=
                    letters & !units & !(is(b'n') | is(b'r') | is(b't') | is(b'/') | is(b'b') | is(b'f')).to_bitmask();
            }
        }
        let ends = quotes & !escaped;
        if ends | wrong != 0 {
            return (ends.trailing_zeros() < wrong.trailing_zeros()).then(|| at + ends.trailing_zeros() as usize + 1);
        }
        at += (openers & u64::MAX << (LAST_WHOLE_ESCAPE + 1)).trailing_zeros() as usize;
        bytes.get(at)?;
    }
}

/// False if no escape in valid JSON is half of a surrogate pair without its other half.
pub(crate) fn may_have_lone_surrogate(valid: &str) -> bool {
    let bytes = valid.as_bytes();
    let Some(first) = memchr::memchr(b'\\', bytes) else { return false };
    let is_high = |at: usize| match bytes.get(at..)? {
        [b'\\', b'u', b'd' | b'D', b'8' | b'9' | b'a' | b'b' | b'A' | b'B', ..] => Some(true),
        [b'\\', b'u', b'd' | b'D', b'c'..=b'f' | b'C'..=b'F', ..] => Some(false),
        _ => None,
    };
    let is_lone = |at: usize| match is_high(at) {
        // After a backslash it may be text that only looks like an escape.
        Some(true) => bytes[at - 1] == b'\\' || is_high(at + 6) != Some(false),
        Some(false) => at.checked_sub(6).and_then(is_high) != Some(true),
        None => false,
    };
    [br"\ud", br"\uD"]
        .iter()
        .any(|start| memchr::memmem::find_iter(&bytes[first..], start).any(|at| is_lone(first + at)))
}

#[inline(always)]
pub(super) fn number_end(bytes: &[u8], start: usize) -> Option<(usize, Notation)> {
    let first = start + usize::from(bytes[start] == b'-');
    let mut end = (if *bytes.get(first)? == b'0' { first + 1 } else { digits_end(bytes, first)? }, Notation::Integer);
    if bytes.get(end.0) == Some(&b'.') {
        end = (digits_end(bytes, end.0 + 1)?, Notation::Fraction);
    }
    match bytes[end.0..] {
        [b'e' | b'E', b'+' | b'-', ..] => Some((digits_end(bytes, end.0 + 2)?, Notation::Exponent)),
        [b'e' | b'E', ..] => Some((digits_end(bytes, end.0 + 1)?, Notation::Exponent)),
        _ => Some(end),
    }
}

/// `None` unless there is at least one.
#[inline(always)]
fn digits_end(bytes: &[u8], start: usize) -> Option<usize> {
    let count = bytes[start..].iter().take_while(|byte| byte.is_ascii_digit()).count();
    (count > 0).then_some(start + count)
}
