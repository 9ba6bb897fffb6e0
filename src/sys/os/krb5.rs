//! Mutual authentication through MIT's `libkrb5`. The calls read keytabs, and may wait for the KDC.

use std::ffi::{CStr, CString, c_char, c_void};
use std::ptr::{null, null_mut};

/// Any of the library's objects that we never look into.
type Handle = *mut c_void;
type Text = *const c_char;

const HOST_BASED_SERVICE: i32 = 3;
const MUTUAL_REQUIRED_WITH_SUBKEY: i32 = 0x2000_0001;

/// `krb5_data`.
#[repr(C)]
struct Data {
    magic: i32,
    length: u32,
    bytes: *const u8,
}

/// `krb5_creds`, which the caller must supply room for.
#[repr(C)]
struct Credentials {
    magic: i32,
    client: Handle,
    server: Handle,
    key_header: [i32; 3],
    key: Handle,
    times_and_flags: [i32; 6],
    addresses: Handle,
    tickets: [Data; 2],
    authorization_data: Handle,
}

/// `krb5_ticket`.
#[repr(C)]
struct Ticket {
    magic: i32,
    server: Handle,
    sealed_header: [i32; 3],
    sealed: Data,
    opened: *const OpenedTicket,
}

/// The start of `krb5_enc_tkt_part`.
#[repr(C)]
struct OpenedTicket {
    magic_and_flags: [i32; 2],
    session_key: Handle,
    client: Handle,
}

super::library::library! {
    "libkrb5.so.3";
    fn krb5_init_context(*mut Handle) -> i32;
    fn krb5_free_context(Handle);
    fn krb5_get_error_message(Handle, i32) -> Text;
    fn krb5_free_error_message(Handle, Text);
    fn krb5_kt_default(Handle, *mut Handle) -> i32;
    fn krb5_kt_resolve(Handle, Text, *mut Handle) -> i32;
    fn krb5_kt_close(Handle, Handle) -> i32;
    fn krb5_parse_name(Handle, Text, *mut Handle) -> i32;
    fn krb5_sname_to_principal(Handle, Text, Text, i32, *mut Handle) -> i32;
    fn krb5_free_principal(Handle, Handle);
    fn krb5_unparse_name(Handle, Handle, *mut Text) -> i32;
    fn krb5_free_unparsed_name(Handle, Text);
    fn krb5_get_init_creds_keytab(Handle, *mut Credentials, Handle, Handle, i32, Text, Handle) -> i32;
    fn krb5_free_cred_contents(Handle, *mut Credentials);
    fn krb5_mk_req_extended(Handle, *mut Handle, i32, *const Data, *mut Credentials, *mut Data) -> i32;
    fn krb5_rd_req(Handle, *mut Handle, *const Data, Handle, Handle, *mut i32, *mut *mut Ticket) -> i32;
    fn krb5_free_ticket(Handle, *mut Ticket);
    fn krb5_mk_rep(Handle, Handle, *mut Data) -> i32;
    fn krb5_rd_rep(Handle, Handle, *const Data, *mut Handle) -> i32;
    fn krb5_free_ap_rep_enc_part(Handle, Handle);
    fn krb5_free_data_contents(Handle, *mut Data);
    fn krb5_auth_con_free(Handle, Handle) -> i32;
}

impl Data {
    fn borrowing(bytes: &[u8]) -> Self {
        Self { magic: 0, length: u32::try_from(bytes.len()).unwrap_or(0), bytes: bytes.as_ptr() }
    }
}

fn c_string(text: &str) -> Result<CString, String> {
    CString::new(text).map_err(|error| error.to_string())
}

/// One exchange's objects, freed together. Each handle is null or valid.
struct Context {
    library: &'static Library,
    handle: Handle,
    keytab: Handle,
    exchange: Handle,
    principals: Vec<Handle>,
}

// SAFETY: the library lets a context move between threads, as long as one uses it at a time.
unsafe impl Send for Context {}

impl Context {
    fn new(keytab: Option<&str>) -> Result<Self, String> {
        let library = Library::get()?;
        let keytab = keytab.map(c_string).transpose()?;
        let mut this =
            Self { library, handle: null_mut(), keytab: null_mut(), exchange: null_mut(), principals: vec![] };
        // SAFETY: each call fills in a handle, and the second runs only if the first succeeded.
        let code = unsafe {
            match ((library.krb5_init_context)(&mut this.handle), &keytab) {
                (0, Some(name)) => (library.krb5_kt_resolve)(this.handle, name.as_ptr(), &mut this.keytab),
                (0, None) => (library.krb5_kt_default)(this.handle, &mut this.keytab),
                (code, _) => code,
            }
        };
        this.check(code).map(|()| this)
    }

    fn check(&self, code: i32) -> Result<(), String> {
        if code == 0 {
            return Ok(());
        }
        // SAFETY: it gives a C string for every code, even with a null context.
        unsafe {
            let text = (self.library.krb5_get_error_message)(self.handle, code);
            let copy = CStr::from_ptr(text).to_string_lossy().into_owned();
            (self.library.krb5_free_error_message)(self.handle, text);
            Err(copy)
        }
    }

    fn principal(&mut self, name: &str) -> Result<Handle, String> {
        let name = c_string(name)?;
        let mut principal = null_mut();
        // SAFETY: the name is a C string.
        self.check(unsafe { (self.library.krb5_parse_name)(self.handle, name.as_ptr(), &mut principal) })?;
        self.principals.push(principal);
        Ok(principal)
    }

    /// Of a service on `host`, or on this host.
    fn service_principal(&mut self, service: &str, host: Option<&str>) -> Result<Handle, String> {
        let service = c_string(service)?;
        let host = host.map(c_string).transpose()?;
        let mut principal = null_mut();
        let host = host.as_deref().map_or(null(), CStr::as_ptr);
        // SAFETY: the service is a C string, and the host is one or null.
        self.check(unsafe {
            (self.library.krb5_sname_to_principal)(
                self.handle,
                host,
                service.as_ptr(),
                HOST_BASED_SERVICE,
                &mut principal,
            )
        })?;
        self.principals.push(principal);
        Ok(principal)
    }

    /// # Safety
    /// `principal` must be a live one.
    unsafe fn name(&self, principal: Handle) -> Result<String, String> {
        let mut text = null();
        // SAFETY: on success the text is a C string that is ours to free.
        unsafe {
            self.check((self.library.krb5_unparse_name)(self.handle, principal, &mut text))?;
            let copy = CStr::from_ptr(text).to_string_lossy().into_owned();
            (self.library.krb5_free_unparsed_name)(self.handle, text);
            Ok(copy)
        }
    }

    /// # Safety
    /// A call that returned `code` must have filled in `data`, if that is 0.
    unsafe fn take(&self, code: i32, mut data: Data) -> Result<Vec<u8>, String> {
        self.check(code)?;
        // SAFETY: the library has allocated that many bytes, which are ours to free.
        unsafe {
            let copy = std::slice::from_raw_parts(data.bytes, data.length as usize).to_vec();
            (self.library.krb5_free_data_contents)(self.handle, &mut data);
            Ok(copy)
        }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: each handle that is not null is valid and freed once, the context last.
        unsafe {
            for &principal in &self.principals {
                (self.library.krb5_free_principal)(self.handle, principal);
            }
            if !self.exchange.is_null() {
                (self.library.krb5_auth_con_free)(self.handle, self.exchange);
            }
            if !self.keytab.is_null() {
                (self.library.krb5_kt_close)(self.handle, self.keytab);
            }
            if !self.handle.is_null() {
                (self.library.krb5_free_context)(self.handle);
            }
        }
    }
}

/// A client's request to a server, waiting for the reply.
pub struct Request {
    /// The AP-REQ to send.
    pub bytes: Vec<u8>,
    /// The server's principal.
    pub server: String,
    context: Context,
}

impl Request {
    /// Gets a ticket for `service` on `host`, as `principal` or else as that service on this host.
    pub fn new(keytab: Option<&str>, principal: Option<&str>, service: &str, host: &str) -> Result<Self, String> {
        let mut context = Context::new(keytab)?;
        let client = match principal {
            Some(name) => context.principal(name)?,
            None => context.service_principal(service, None)?,
        };
        let server = context.service_principal(service, Some(host))?;
        let Context { library, handle, keytab, .. } = context;
        // SAFETY: the handles are live, zeroes are valid empty credentials, and those are freed once they are used.
        unsafe {
            let name = c_string(&context.name(server)?)?;
            let mut credentials = std::mem::zeroed::<Credentials>();
            let mut request = Data::borrowing(&[]);
            let get_ticket = library.krb5_get_init_creds_keytab;
            context.check(get_ticket(handle, &mut credentials, client, keytab, 0, name.as_ptr(), null_mut()))?;
            let make = library.krb5_mk_req_extended;
            let options = MUTUAL_REQUIRED_WITH_SUBKEY;
            let code = make(handle, &mut context.exchange, options, null(), &mut credentials, &mut request);
            let bytes = context.take(code, request);
            let server = context.name(credentials.server);
            (library.krb5_free_cred_contents)(handle, &mut credentials);
            Ok(Self { bytes: bytes?, server: server?, context })
        }
    }

    /// Checks the server's AP-REP.
    pub fn check_reply(&mut self, reply: &[u8]) -> Result<(), String> {
        let Context { library, handle, exchange, .. } = &self.context;
        let mut opened = null_mut();
        // SAFETY: the handles are live, the reply is only read, and what it opens to is freed.
        unsafe {
            self.context.check((library.krb5_rd_rep)(*handle, *exchange, &Data::borrowing(reply), &mut opened))?;
            (library.krb5_free_ap_rep_enc_part)(*handle, opened);
        }
        Ok(())
    }
}

/// A ticket that one of a keytab's keys opens.
pub struct Accepted {
    /// The principal that it was issued to.
    pub client: String,
    /// The principal whose key opened it.
    pub server: String,
    /// The AP-REP to send.
    pub reply: Vec<u8>,
}

/// Checks a client's AP-REQ against a keytab.
pub fn accept(keytab: Option<&str>, request: &[u8]) -> Result<Accepted, String> {
    let mut context = Context::new(keytab)?;
    let Context { library, handle, keytab, .. } = context;
    let request = Data::borrowing(request);
    let mut ticket = null_mut();
    let mut reply = Data::borrowing(&[]);
    // SAFETY: the handles are live and the request is only read. On success the ticket is opened, and ours to free.
    unsafe {
        let code =
            (library.krb5_rd_req)(handle, &mut context.exchange, &request, null_mut(), keytab, &mut 0, &mut ticket);
        context.check(code)?;
        // The library has replaced the ticket's own, unprotected, server name with that of the key.
        let client = context.name((*(*ticket).opened).client);
        let server = context.name((*ticket).server);
        (library.krb5_free_ticket)(handle, ticket);
        let code = (library.krb5_mk_rep)(handle, context.exchange, &mut reply);
        let reply = context.take(code, reply)?;
        Ok(Accepted { client: client?, server: server?, reply })
    }
}
