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
