//! The grammar of commands.

use super::words::Place;
use super::{
    Arm, Body, Command, Condition, List, Parsed, Parser, Pipeline, Redirect, Target, Word, dialect, invalid,
    is_delimiter, is_name, is_name_character,
};

const CLOSERS: [&str; 8] = ["}", "then", "elif", "else", "fi", "do", "done", "esac"];
const REDIRECTIONS: [&str; 12] = ["&>>", "&>", "<<<", "<<-", "<<", "<&", "<>", "<", ">>", ">&", ">|", ">"];
const UNARY: [&str; 23] = [
    "-a", "-b", "-c", "-d", "-e", "-f", "-g", "-h", "-k", "-n", "-p", "-r", "-s", "-t", "-u", "-v", "-w", "-x", "-z",
    "-L", "-N", "-O", "-S",
];
const BINARY: [&str; 13] = ["==", "!=", "=~", "=", "-eq", "-ne", "-lt", "-le", "-gt", "-ge", "-nt", "-ot", "-ef"];

/// A here-document whose text has not been read yet.
pub(super) struct Pending {
    index: usize,
    delimiter: String,
    strips_tabs: bool,
    expands: bool,
}

impl Parser<'_> {
    pub(super) fn whole(&mut self) -> Parsed<List> {
        let list = self.list()?;
        if !self.rest.is_empty() {
            return self.unexpected();
        }
        self.read_documents().map(|()| list)
    }

    /// What follows the opening of a substitution, with its closing parenthesis.
    pub(super) fn substitution(&mut self) -> Parsed<List> {
        let outer = std::mem::take(&mut self.pending);
        let list = self.nested(Self::list)?;
        self.expect(")")?;
        self.pending.splice(..0, outer);
        Ok(list)
    }

    fn skip_blanks(&mut self) {
        while self.eat_one(&[" ", "\t", "\\\n"]).is_some() {}
        if self.rest.starts_with('#') {
            self.take_while(|character| character != '\n');
        }
    }

    fn skip_lines(&mut self) -> Parsed<()> {
        self.skip_blanks();
        while self.eat("\n") {
            self.read_documents()?;
            self.skip_blanks();
        }
        Ok(())
    }

    fn is_at(&self, keyword: &str) -> bool {
        self.rest.strip_prefix(keyword).is_some_and(|rest| rest.chars().next().is_none_or(is_delimiter))
    }

    fn keyword(&mut self, choices: &[&'static str]) -> Option<&'static str> {
        self.skip_blanks();
        choices.iter().copied().find(|keyword| self.is_at(keyword)).filter(|keyword| self.eat(keyword))
    }

    fn expect(&mut self, closer: &'static str) -> Parsed<()> {
        let found = if closer == ")" { self.eat(closer) } else { self.keyword(&[closer]).is_some() };
        match found {
            true => Ok(()),
            false if self.rest.is_empty() => invalid(&format!("`{closer}` is missing")),
            false => self.unexpected(),
        }
    }

    /// Commands, up to whatever cannot begin one.
    fn list(&mut self) -> Parsed<List> {
        let mut list = List::new();
        loop {
            self.skip_lines()?;
            let is_owed = list.last().is_some_and(|last| last.joiner.len() == 2);
            if self.peek().is_none_or(|next| ");".contains(next)) || CLOSERS.iter().any(|closer| self.is_at(closer)) {
                return if is_owed { self.unexpected() } else { Ok(list) };
            }
            let mut pipeline = self.pipeline()?;
            pipeline.joiner = self.eat_one(&["&&", "||", "&"]).unwrap_or_default();
            let ends_arm = self.rest.starts_with(";;") || self.rest.starts_with(";&");
            let goes_on = !pipeline.joiner.is_empty() || self.rest.starts_with('\n') || (!ends_arm && self.eat(";"));
            list.push(pipeline);
            if !goes_on {
                return Ok(list);
            }
        }
    }

    fn pipeline(&mut self) -> Parsed<Pipeline> {
        let mut prefixes = Vec::new();
        while let Some(prefix) = self.keyword(&["!", "time -p", "time"]) {
            if prefix != "!" {
                self.needs_bash("`time`");
            }
            prefixes.push(prefix);
        }
        let mut stages = Vec::new();
        loop {
            let mut command = self.command()?;
            let pipe = if self.rest.starts_with("||") { None } else { self.eat_one(&["|&", "|"]) };
            if pipe == Some("|&") {
                self.needs_bash("`|&`");
                command.redirects.push(Redirect { fd: 2, target: Target::Descriptor('1') });
            }
            stages.push(command);
            if pipe.is_none() {
                return Ok(Pipeline { prefixes, stages, joiner: "" });
            }
            self.skip_lines()?;
        }
    }

    fn command(&mut self) -> Parsed<Command> {
        let keywords = ["{", "if", "while", "until", "for", "case", "[[", "function", "select", "coproc"];
        let Some(opener) = self.keyword(&keywords).or_else(|| self.eat_one(&["((", "("])) else { return self.simple() };
        let body = self.nested(|parser| parser.compound(opener))?;
        let mut redirects = Vec::new();
        while self.redirect(&mut redirects)? {}
        Ok(Command { body, redirects })
    }

    fn compound(&mut self, opener: &'static str) -> Parsed<Body> {
        match opener {
            "{" => Ok(Body::Block(vec![("{", self.clause("}")?)], "}")),
            "(" => Ok(Body::Block(vec![("(", self.clause(")")?)], ")")),
            "while" | "until" => {
                Ok(Body::Block(vec![(opener, self.clause("do")?), ("do", self.clause("done")?)], "done"))
            }
            "if" => self.choice(),
            "for" => self.for_loop(),
            "case" => self.case(),
            "[[" => self.test(),
            "((" => {
                self.needs_bash("`(( ))`");
                self.arithmetic().map(Body::Arithmetic)
            }
            _ => Err(format!("`{opener}` cannot be checked. Write the commands out.")),
        }
    }

    fn some_commands(&mut self) -> Parsed<List> {
        let list = self.list()?;
        if list.is_empty() { self.unexpected() } else { Ok(list) }
    }

    fn clause(&mut self, closer: &'static str) -> Parsed<List> {
        let list = self.some_commands()?;
        self.expect(closer).map(|()| list)
    }

    fn choice(&mut self) -> Parsed<Body> {
        let (mut clauses, mut next) = (Vec::new(), Some("if"));
        while let Some(keyword) = next {
            if keyword == "else" {
                clauses.push((keyword, self.some_commands()?));
                break;
            }
            clauses.extend([(keyword, self.clause("then")?), ("then", self.some_commands()?)]);
            next = self.keyword(&["elif", "else"]);
        }
        self.expect("fi").map(|()| Body::Block(clauses, "fi"))
    }

    fn for_loop(&mut self) -> Parsed<Body> {
        self.skip_blanks();
        if self.eat("((") {
            self.needs_bash("`for (( ))`");
            return Ok(Body::Count { header: self.arithmetic()?, body: self.loop_body()? });
        }
        let variable = self.take_while(is_name_character).to_owned();
        if !is_name(&variable) {
            return invalid("`for` needs a variable's name");
        }
        self.skip_lines()?;
        let mut values = self.keyword(&["in"]).map(|_| Vec::new());
        while let Some(values) = &mut values
            && let Some(word) = self.next_word()?
        {
            values.push(word);
        }
        Ok(Body::For { variable, values, body: self.loop_body()? })
    }

    fn loop_body(&mut self) -> Parsed<List> {
        self.skip_blanks();
        self.eat(";");
        self.skip_lines()?;
        self.expect("do")?;
        self.clause("done")
    }

    fn case(&mut self) -> Parsed<Body> {
        let subject = self.needed_word()?;
        self.skip_lines()?;
        self.expect("in")?;
        let mut arms = Vec::new();
        loop {
            self.skip_lines()?;
            if self.keyword(&["esac"]).is_some() {
                return Ok(Body::Case { subject, arms });
            }
            self.eat("(");
            let mut patterns = vec![self.needed_word()?];
            while self.operator(&["|"]).is_some() {
                patterns.push(self.needed_word()?);
            }
            self.expect(")")?;
            let body = self.list()?;
            let terminator = self.eat_one(&[";;&", ";;", ";&"]);
            match terminator {
                None if !self.is_at("esac") => return self.unexpected(),
                Some(";;&" | ";&") => self.needs_bash("`;&`"),
                _ => {}
            }
            arms.push(Arm { patterns, body, terminator: terminator.unwrap_or(";;") });
        }
    }

    fn test(&mut self) -> Parsed<Body> {
        self.needs_bash("`[[`");
        let (mut conditions, mut open) = (Vec::new(), 0_usize);
        loop {
            self.skip_lines()?;
            if let Some(prefix) = self.keyword(&["!"]).or_else(|| self.eat_one(&["("])) {
                open += usize::from(prefix == "(");
                conditions.push(Condition::Connective(prefix));
                if open > super::MAX_DEPTH {
                    return self.unexpected();
                }
                continue;
            }
            conditions.push(self.condition()?);
            while open > 0 && self.operator(&[")"]).is_some() {
                open -= 1;
                conditions.push(Condition::Connective(")"));
            }
            match self.operator(&["&&", "||"]) {
                Some(connective) => conditions.push(Condition::Connective(connective)),
                None if open > 0 => return self.unexpected(),
                None => return self.expect("]]").map(|()| Body::Test(conditions)),
            }
        }
    }

    fn condition(&mut self) -> Parsed<Condition> {
        if let Some(operator) = self.keyword(&UNARY) {
            return Ok(Condition::Unary(operator, self.needed_word()?));
        }
        let left = self.needed_word()?;
        Ok(match self.keyword(&BINARY).or_else(|| self.eat_one(&["<", ">"])) {
            Some("=~") => {
                self.skip_blanks();
                Condition::Binary(left, "=~", self.word(Place::Regex)?)
            }
            Some(operator) => Condition::Binary(left, operator, self.needed_word()?),
            None => Condition::Unary("-n", left),
        })
    }

    fn simple(&mut self) -> Parsed<Command> {
        let (mut assignments, mut words, mut redirects) = (Vec::new(), Vec::new(), Vec::new());
        loop {
            while self.redirect(&mut redirects)? {}
            let Some(word) = self.next_word()? else { break };
            match if words.is_empty() { word.into_assignment() } else { Err(word) } {
                Ok(_) if self.rest.starts_with('(') => {
                    return Err("arrays cannot be checked. Use `for` on the values.".into());
                }
                Ok(assignment) => assignments.push(assignment),
                Err(word) => words.push(word),
            }
        }
        if words.len() == 1 && self.eat("(") && self.operator(&[")"]).is_some() {
            self.skip_lines()?;
            return self.nested(Self::command).map(|_| Command { body: Body::Function, redirects });
        }
        if self.rest.starts_with('(') || (assignments.is_empty() && words.is_empty() && redirects.is_empty()) {
            return self.unexpected();
        }
        if let Some(construct) = dialect::of_command(&assignments, &words) {
            self.needs_bash(construct);
        }
        Ok(Command { body: Body::Simple { assignments, words }, redirects })
    }

    fn operator(&mut self, choices: &[&'static str]) -> Option<&'static str> {
        self.skip_blanks();
        self.eat_one(choices)
    }

    fn next_word(&mut self) -> Parsed<Option<Word>> {
        self.skip_blanks();
        let word = self.word(Place::Command)?;
        if let Some(construct) = dialect::of_word(&word) {
            self.needs_bash(construct);
        }
        Ok((!word.0.is_empty()).then_some(word))
    }

    fn needed_word(&mut self) -> Parsed<Word> {
        self.next_word()?.map_or_else(|| self.unexpected(), Ok)
    }

    /// Says whether one came next.
    fn redirect(&mut self, redirects: &mut Vec<Redirect>) -> Parsed<bool> {
        self.skip_blanks();
        let after = self.rest.trim_start_matches(|c: char| c.is_ascii_digit());
        let number = &self.rest[..self.rest.len() - after.len()];
        let fits = |operator: &&str| after.starts_with(operator) && (number.is_empty() || !operator.starts_with('&'));
        let is_substitution = after.starts_with("<(") || after.starts_with(">(");
        let Some(operator) = REDIRECTIONS.into_iter().find(fits).filter(|_| !is_substitution) else { return Ok(false) };
        let fd = match number.as_bytes() {
            [] => u8::from(!operator.starts_with('<')),
            [digit] => digit - b'0',
            _ => return Err("only descriptors 0 to 9 can be redirected.".into()),
        };
        self.rest = &after[operator.len()..];
        let word = self.needed_word()?;
        let target = match operator {
            "<<" | "<<-" => self.announce_document(&word, operator == "<<-")?,
            "<<<" => {
                self.needs_bash("`<<<`");
                Target::Text(word)
            }
            "<&" | ">&" => match word.literal().unwrap_or_default().as_bytes() {
                [other @ (b'0'..=b'9' | b'-')] => Target::Descriptor(char::from(*other)),
                _ => return Err("only a digit or - may follow `>&` and `<&`. For a file, use `&>`.".into()),
            },
            "&>" | "&>>" => {
                self.needs_bash("`&>`");
                redirects.push(Redirect { fd, target: Target::File(&operator[1..], word) });
                redirects.push(Redirect { fd: 2, target: Target::Descriptor('1') });
                return Ok(true);
            }
            _ => Target::File(operator, word),
        };
        redirects.push(Redirect { fd, target });
        Ok(true)
    }

    fn announce_document(&mut self, delimiter: &Word, strips_tabs: bool) -> Parsed<Target> {
        if !delimiter.is_text() {
            return Err("a here-document's delimiter must be plain text, such as EOF.".into());
        }
        let (index, expands) = (self.program.documents.len(), delimiter.0.iter().all(|part| !part.quoted));
        self.program.documents.push(Word::default());
        self.pending.push(Pending { index, delimiter: delimiter.text(), strips_tabs, expands });
        Ok(Target::Document(index))
    }

    fn read_documents(&mut self) -> Parsed<()> {
        for Pending { index, delimiter, strips_tabs, expands } in std::mem::take(&mut self.pending) {
            let mut text = String::new();
            loop {
                if self.rest.is_empty() {
                    return invalid(&format!("the here-document needs a line with only `{delimiter}` at its end"));
                }
                let (line, rest) = self.rest.split_once('\n').unwrap_or((self.rest, ""));
                let line = if strips_tabs { line.trim_start_matches('\t') } else { line };
                self.rest = rest;
                if line == delimiter {
                    break;
                }
                text.extend([line, "\n"]);
            }
            if expands {
                self.program.documents[index] = self.inner(&text).nested(|inner| inner.word(Place::Document))?;
            } else if !text.is_empty() {
                self.program.documents[index].push(&text, true);
            }
        }
        Ok(())
    }
}
