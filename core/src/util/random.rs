//! Bytes and names that cannot be guessed.

pub(crate) fn bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the operating system gives random bytes");
    bytes
}

/// 128 random bits, in hex.
pub(crate) fn id() -> String {
    format!("{:032x}", u128::from_le_bytes(bytes()))
}

/// Whether a client's text has the form of an [`id`], and so is fit to be part of a key.
pub(crate) fn could_be_id(text: &str) -> bool {
    text.len() == 32 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}
