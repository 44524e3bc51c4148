//! The variables that change which code runs.

use once_cell::sync::Lazy;
use regex::Regex;

use crate::shell::pattern;

/// They steer the shell itself, or it evaluates what is assigned to them.
static STEERS_SHELL: Lazy<Regex> = Lazy::new(|| {
    pattern(
        r"(?x) ^( BASH\w* | COMP_\w+ | HIST\w+ | PS[0-4] | CDPATH | DIRSTACK | ENV | EPOCH\w+ | EUID | EXECIGNORE | FPATH
        | FUNCNAME | FUNCNEST | GLOBIGNORE | GROUPS | LINENO | MAILCHECK | OPTIND | PATH | PIPESTATUS | POSIXLY_CORRECT
        | PPID | PROMPT_COMMAND | S?RANDOM | SECONDS | SHELLOPTS | UID )$",
    )
});

/// In a program's environment, they name code, a place to look for it, or settings that can name either.
static STEERS_PROGRAMS: Lazy<Regex> = Lazy::new(|| {
    pattern(
        r"(?x) ^( LD_ | DYLD_ | GCONV | GLIBC | GIT_ | SSH_ | XDG_ | PYTHON | PYENV | PYTEST | PIP_ | UV_ | PERL | RUBY | GEM_
            | BUNDLE | LUA_ | NODE_ | YARN_ | PNPM_ | (?i: npm_config_ ) | CARGO | RUSTC | RUSTDOC | RUSTUP | CGO_ | CMAKE_
            | MAKE | LESS | OPENSSL | GCC_ | CCACHE | JAVA | JDK_ )
        | ( PATH | HOME | ROOT | PAGER | EDITOR | FLAGS | OPTS | OPTIONS | ASKPASS | COMMAND | _CMD | _PROGRAM | _CONFIG
            | _CONFIG_FILE | _PLUGINS | _MODULE | _WRAPPER | _RSH | RCFILE | SHELL )$
        | ^( AR | AS | AWK | CC | CPP | CXX | FC | LD | LEX | RANLIB | RM | STRIP | YACC | BROWSER | VISUAL | ZDOTDIR
            | GOENV | GOTOOLCHAIN | GOWORK | GOCACHEPROG | GOPROXY | CONDA_PREFIX | VIRTUAL_ENV | MANOPT | ZIPOPT )$",
    )
});

/// Within those families, but only data.
static HARMLESS: Lazy<Regex> = Lazy::new(|| {
    pattern(
        r"(?x) ^( GIT_(AUTHOR|COMMITTER)_(NAME|EMAIL|DATE) | GIT_TERMINAL_PROMPT | CARGO_(INCREMENTAL|TERM_\w+) | CGO_ENABLED
        | NODE_(ENV|NO_WARNINGS) | PYTHON(DONTWRITEBYTECODE|FAULTHANDLER|HASHSEED|IOENCODING|UNBUFFERED|UTF8) )$",
    )
});

pub(super) fn steers_shell(name: &str) -> bool {
    STEERS_SHELL.is_match(name)
}

/// `value` is given if it is known.
pub(super) fn steers_programs(name: &str, value: Option<&str>) -> bool {
    let turns_off = match value {
        Some("cat" | "") => name.ends_with("PAGER"),
        Some("true" | ":") => name.ends_with("EDITOR"),
        _ => false,
    };
    STEERS_PROGRAMS.is_match(name) && !HARMLESS.is_match(name) && !turns_off
}
