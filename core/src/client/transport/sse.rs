//! Reads server-sent events from chunks that may be cut anywhere. An event's length is bounded.

use std::time::Duration;

use crate::client::ClientError;

/// Room on a line for the field's name.
const FIELD_BYTES: usize = 16;

#[derive(Default)]
pub(in crate::client) struct EventReader {
    /// Where to resume from.
    pub(in crate::client) last_id: Option<Vec<u8>>,
    /// How long the server wants a client to wait before it resumes.
    pub(in crate::client) retry: Option<Duration>,
    /// The data of the latest `endpoint` event, which only the HTTP+SSE transport has.
    pub(in crate::client) endpoint: Option<Vec<u8>>,
    partial: Partial,
}

/// What is lost when a connection ends.
#[derive(Default)]
struct Partial {
    line: Vec<u8>,
    after_cr: bool,
    data: Vec<u8>,
    id: Option<Vec<u8>>,
    /// Empty for a message.
    kind: Vec<u8>,
}

impl EventReader {
    pub(in crate::client) fn reconnect(&mut self) {
        self.partial = Partial::default();
    }

    /// Gives the data of each `message` event that `chunk` completes.
    pub(in crate::client) fn feed(&mut self, mut chunk: &[u8], limit: usize) -> Result<Vec<Vec<u8>>, ClientError> {
        let mut messages = Vec::new();
        while let Some(&first) = chunk.first() {
            if std::mem::take(&mut self.partial.after_cr) && first == b'\n' {
                chunk = &chunk[1..];
                continue;
            }
            let end = memchr::memchr2(b'\r', b'\n', chunk);
            self.partial.line.extend_from_slice(&chunk[..end.unwrap_or(chunk.len())]);
            if self.partial.line.len() + self.partial.data.len() > limit.saturating_add(FIELD_BYTES) {
                return Err(ClientError::too_long(limit));
            }
            let Some(end) = end else { break };
            self.partial.after_cr = chunk[end] == b'\r';
            chunk = &chunk[end + 1..];
            let line = std::mem::take(&mut self.partial.line);
            messages.extend(self.take_line(line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line)));
        }
        Ok(messages)
    }

    fn take_line(&mut self, line: &[u8]) -> Option<Vec<u8>> {
        let event = &mut self.partial;
        if line.is_empty() {
            if let Some(id) = event.id.take() {
                self.last_id = Some(id).filter(|id| !id.is_empty());
            }
            let mut data = std::mem::take(&mut event.data);
            data.pop();
            match &std::mem::take(&mut event.kind)[..] {
                b"" | b"message" if !data.trim_ascii().is_empty() => return Some(data),
                b"endpoint" => self.endpoint = Some(data),
                _ => {}
            }
            return None;
        }
        let (field, value) = memchr::memchr(b':', line).map_or((line, &[][..]), |at| (&line[..at], &line[at + 1..]));
        let value = value.strip_prefix(b" ").unwrap_or(value);
        match field {
            b"data" => event.data.extend(value.iter().chain(b"\n")),
            b"id" => event.id = Some(value.into()),
            b"event" => event.kind = value.into(),
            b"retry" => {
                let millis = str::from_utf8(value).ok().and_then(|digits| digits.parse::<u32>().ok());
                self.retry = millis.map(|millis| Duration::from_millis(millis.into())).or(self.retry);
            }
            _ => {}
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_are_the_same_however_the_stream_is_cut_and_its_lines_end() {
        let stream = "\u{feff}id: 1\nretry: 250\ndata: \n\n: keep-alive\n\nevent: message\ndata: {\"a\":\ndata:1}\n\n\
                      event: endpoint\ndata: /x\n\nretry: soon\nid:2\ndata:  é\n\nid: 3\ndata: unfinished\n";
        let mut random = fastrand::Rng::with_seed(7);
        for ending in ["\n", "\r\n", "\r"].repeat(100) {
            let stream = stream.replace('\n', ending);
            let (mut reader, mut rest, mut messages) = (EventReader::default(), stream.as_bytes(), Vec::new());
            while let Some(chunk) = rest.split_off(..random.usize(1..9).min(rest.len()).max(1)) {
                messages.extend(reader.feed(chunk, 100).unwrap());
            }
            assert_eq!(messages, ["{\"a\":\n1}".as_bytes(), " é".as_bytes()]);
            assert_eq!((reader.last_id, reader.retry), (Some(b"2".to_vec()), Some(Duration::from_millis(250))));
        }
    }

    #[test]
    fn an_event_is_bounded_on_one_line_or_many() {
        for piece in ["xxxxxxxxxx", "data: xxxxxxxxx\n"] {
            let mut reader = EventReader::default();
            let fed = (0..100).take_while(|_| reader.feed(piece.as_bytes(), 100).is_ok()).count();
            assert_eq!(fed, 11);
        }
    }
}
