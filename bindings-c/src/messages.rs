//! Serving without a transport: the host passes a message in and takes its response.

use std::ffi::{CStr, CString, c_char, c_void};
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::ptr;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use ferrule_core::host::Mailbox;
use ferrule_core::{Connection, Identity, Json, Principal, Reply};

use crate::callback::{Callback, ReleaseFn, ResponseFn};
use crate::host::FOREVER;
use crate::pointers::{Bytes, Text, fill};
use crate::server::Server;
use crate::status::{Result, Status, guard};

type Receiver = Callback<extern "C" fn(*mut c_void, *const c_char)>;

/// Ends the wait of the thread that is blocked for a response.
struct Interrupt(Mailbox);

impl Wake for Interrupt {
    fn wake(self: Arc<Self>) {
        self.0.interrupt();
    }
}

fn terminated(response: Option<Vec<u8>>) -> Option<CString> {
    CString::new(response?).ok()
}

impl Server {
    fn connection(&self) -> Result<Arc<Connection>> {
        let mut connection = self.connection.lock();
        match &*connection {
            Some(open) => Ok(open.clone()),
            None => Ok(connection.insert(Arc::new(self.core.connect()?)).clone()),
        }
    }

    fn handle(&self, message: &Bytes, length: usize) -> Result<Reply> {
        Ok(self.connection()?.handle(message.get(length, "message")?)?)
    }

    fn handle_as(&self, principal: &Text, message: &Bytes, length: usize) -> Result<Reply> {
        Ok(self.connection()?.handle_as(principal.parse::<Principal>("principal")?, message.get(length, "message")?)?)
    }

    fn request(&self, method: &Text, params: &Text) -> Result<Reply> {
        let none = || Ok(Json::from(&serde_json::json!({})));
        let params = params.bytes().map_or_else(none, |_| params.json("params"))?;
        Ok(self.connection()?.request(method.get("method")?, &params)?)
    }
}

fn wait_for(
    server: Option<&Server>,
    response: Option<&mut MaybeUninit<*mut c_char>>,
    send: impl FnOnce(&Server) -> Result<Reply>,
) -> Result {
    fill(response, "response", || {
        let server = Server::settled(server)?;
        let dispatch = server.host.enter()?;
        let mut reply = send(server)?;
        let waker = Waker::from(Arc::new(Interrupt(server.host.mailbox.clone())));
        let mut polled = Poll::Pending;
        let mut is_pending = || {
            if polled.is_pending() {
                polled = Pin::new(&mut reply).poll(&mut Context::from_waker(&waker));
            }
            polled.is_pending()
        };
        while dispatch.turn(FOREVER, &mut is_pending) && is_pending() {}
        let Poll::Ready(response) = polled else { unreachable!("a turn without a timeout ends only for a reason") };
        Ok(terminated(response).map_or(ptr::null_mut(), CString::into_raw))
    })
}

fn pass_on(server: Option<&Server>, receiver: Receiver, send: impl FnOnce(&Server) -> Result<Reply>) -> Result {
    let server = Server::settled(server)?;
    let (reply, begin_work) = (send(server)?, server.host.begin_work());
    let caller = Identity::current();
    server.host.when(reply, move |response| {
        let response = terminated(response);
        let receive =
            || (receiver.function)(receiver.userdata(), response.as_deref().map_or(ptr::null(), CStr::as_ptr));
        // What a handler goes on to do with the response is still done for its caller.
        caller.map_or_else(receive, |caller| caller.run(receive));
        drop(begin_work);
    });
    Ok(())
}

/// Serves one JSON-RPC message of `length` bytes, running callbacks until it is answered. `response` receives
/// the response, or NULL for a notification. A bad message gets an error response, as on any transport. All
/// messages count as one client's. Progress and log messages are not sent; ferrule_start_streams sends them.
/// A server with "auth" refuses the message: check the sender's credentials yourself, and use ferrule_handle_as.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_handle(
    server: Option<&Server>,
    message: Bytes,
    length: usize,
    response: Option<&mut MaybeUninit<*mut c_char>>,
) -> Status {
    guard(|| wait_for(server, response, |server| server.handle(&message, length)))
}

/// Like ferrule_handle, but returns at once. `callback` gets the response in a later dispatch.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_handle_async(
    server: Option<&Server>,
    message: Bytes,
    length: usize,
    callback: ResponseFn,
    userdata: *mut c_void,
    release: ReleaseFn,
) -> Status {
    guard(|| pass_on(server, Callback::new(callback, userdata, release)?, |server| server.handle(&message, length)))
}

/// Like ferrule_handle, on behalf of `principal`: {"subject": "ann", "scopes": ["read"], "claims": {}}.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_handle_as(
    server: Option<&Server>,
    principal: Text,
    message: Bytes,
    length: usize,
    response: Option<&mut MaybeUninit<*mut c_char>>,
) -> Status {
    guard(|| wait_for(server, response, |server| server.handle_as(&principal, &message, length)))
}

/// Like ferrule_handle_as, but returns at once. `callback` gets the response in a later dispatch.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_handle_as_async(
    server: Option<&Server>,
    principal: Text,
    message: Bytes,
    length: usize,
    callback: ResponseFn,
    userdata: *mut c_void,
    release: ReleaseFn,
) -> Status {
    let send = |server: &Server| server.handle_as(&principal, &message, length);
    guard(|| pass_on(server, Callback::new(callback, userdata, release)?, send))
}

/// Like ferrule_handle, but writes the message for you, which suits tests. `params` is NULL or a JSON object.
/// Inside a callback it has the principal and scopes of that call's caller. Elsewhere it may use everything.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_request(
    server: Option<&Server>,
    method: Text,
    params: Text,
    response: Option<&mut MaybeUninit<*mut c_char>>,
) -> Status {
    guard(|| wait_for(server, response, |server| server.request(&method, &params)))
}

/// Like ferrule_request, but returns at once. `callback` gets the response in a later dispatch.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_request_async(
    server: Option<&Server>,
    method: Text,
    params: Text,
    callback: ResponseFn,
    userdata: *mut c_void,
    release: ReleaseFn,
) -> Status {
    guard(|| pass_on(server, Callback::new(callback, userdata, release)?, |server| server.request(&method, &params)))
}
