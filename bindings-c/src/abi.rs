/// The version of this interface, and the number in the library's soname. It changes when a program that was
/// built against an earlier one could break.
pub const FERRULE_ABI_VERSION: u32 = 1;
