package Ferrule::Native;

# libferrule's functions, and the queue through which its callbacks reach Perl. Private to Ferrule.

use v5.36;

use Carp     qw(croak);
use Exporter qw(import);
use FFI::Platypus 2.00;
use FFI::Platypus::DL qw(dlopen dlerror RTLD_PLATYPUS_DEFAULT);

use Ferrule::Convert qw(from_json);

use constant ABI_VERSION => 1;
use constant { OK => 0, INVALID => 1, NOT_FOUND => 2, ANSWERED => 5, CANCELLED => 6, STOPPED => 7 };
use constant { IO => 10, PENDING => 12, TIMED_OUT => 14 };

our @CARP_NOT  = qw(Ferrule Ferrule::Call Ferrule::Client Ferrule::Endpoint);
our @EXPORT_OK = qw(
  OK INVALID NOT_FOUND ANSWERED CANCELLED STOPPED IO PENDING TIMED_OUT
  check collect for_caller free_server call_callback log_callback ready_callback response_callback run_due string_at
  take_json take_string
);

sub _library () {
    # Makefile.PL writes Ferrule::Installed. Without it, the system's own search applies.
    my $folder = eval { require Ferrule::Installed; Ferrule::Installed::libdir() };
    my $name   = sprintf $^O eq 'darwin' ? 'libferrule.%d.dylib' : 'libferrule.so.%d', ABI_VERSION;
    my $path   = $ENV{FERRULE_LIB} || join '/', $folder || (), $name;
    dlopen($path, RTLD_PLATYPUS_DEFAULT)
      or die 'Ferrule cannot load libferrule (' . dlerror() . "). Install it, or set FERRULE_LIB to its path.\n";
    return $path;
}

my $ffi = FFI::Platypus->new(api => 2, lib => _library());
$ffi->type(opaque                                => $_) for qw(server endpoint exchange client operation);
$ffi->type(uint64                                => 'call');
$ffi->type(sint32                                => 'status');
$ffi->type('(size_t)->void'                      => $_) for qw(release ready_callback);
$ffi->type('(size_t, uint64)->void'              => 'callback');
$ffi->type('(size_t, string)->void'              => 'response_callback');
$ffi->type('(size_t, string, string)->void'      => 'log_callback');
$ffi->attach_cast(string_at => opaque => 'string');

$ffi->attach(ferrule_abi_version => [] => 'uint32');
ferrule_abi_version() == ABI_VERSION
  or die sprintf "Ferrule needs libferrule with ABI %d, and found %d.\n", ABI_VERSION, ferrule_abi_version();

# Each line is a result, a name and its parameters. Userdata is a number, which is as wide as a pointer.
for my $line (split /\n/, <<~'END') {
    string last_error
    void   string_free opaque
    server server_new string string
    status server_free server
    status set_log server log_callback size_t release
    status add_tool server string callback size_t release
    status add_resource server string callback size_t release
    status add_prompt server string callback size_t release
    status add_method server string callback size_t release
    status add_shell server string callback size_t release
    status add_skills server string
    status proxy server string string
    status include_openapi server string string
    status set_completion server callback size_t release
    status set_verifier server callback size_t release
    status set_login_rule server callback size_t release
    status add_visibility_rule server callback size_t release
    status add_route server string callback size_t release
    status remove_tool server string
    status remove_resource server string
    status remove_prompt server string
    status remove_method server string
    status include server server string
    status list server string opaque*
    status metrics server opaque*
    status find server string string opaque*
    status notify_resource_updated server string
    status start_stdio server
    status start_streams server int int
    status start_http server string
    string http_url server
    status dispatch server sint32
    status stop_status server
    status wake_fd server int*
    void   stop server sint32
    status handle_async server string size_t response_callback size_t release
    status handle_as_async server string string size_t response_callback size_t release
    status as_caller call callback size_t
    status request_async server string string response_callback size_t release
    status arg_json call string opaque*
    status info_json call string opaque*
    status reply_text_n call string size_t
    status reply_json call string
    status reply_bytes call string size_t
    status reply_media call string size_t string
    status reply_empty call
    status reply_result call string
    status reply_error call string
    status reply_failure call string
    status reply_rpc_error call string
    status defer call
    bool   is_cancelled call
    status on_cancel call callback size_t release
    status close_stream call
    status progress call double double string
    status log_json call string string string
    status ask call string callback size_t release
    status upstream_token call callback size_t release
    status add_middleware server callback size_t release
    status proceed call string callback size_t release
    status reply_unchanged call
    status start_endpoint server string opaque*
    bool   endpoint_serves endpoint string
    bool   endpoint_is_busy endpoint
    size_t endpoint_max_body endpoint
    status exchange_begin endpoint string string string string size_t string opaque*
    status exchange_head exchange sint32 int* opaque*
    status exchange_read exchange sint32 opaque* size_t*
    status exchange_on_ready exchange ready_callback size_t release
    void   exchange_free exchange
    client client_new string string
    client client_in_memory server string
    status client_free client
    status client_begin client string string string opaque*
    status client_unattributed client opaque*
    status client_wake_fd client int*
    status client_dispatch client sint32
    status operation_next operation sint32 opaque*
    status operation_answer operation sint64 string
    status operation_on_ready operation ready_callback size_t release
    void   operation_free operation
    END
    my ($result, $name, @parameters) = split ' ', $line;
    $ffi->attach("ferrule_$name" => \@parameters => $result);
    push @EXPORT_OK, "ferrule_$name";
}
our %EXPORT_TAGS = (all => \@EXPORT_OK);

# True for success, and false for a status that is expected. Any other croaks with the library's message.
sub check ($status, @expected) {
    return 1 if $status == OK;
    return 0 if grep { $_ == $status } @expected;
    utf8::decode(my $message = ferrule_last_error());
    # The library's number for the failure would become the exit status.
    $! = 0;
    croak $message;
}

# Copies a string that the library gave away, and frees it.
sub take_string ($pointer) {
    my $bytes = string_at($pointer);
    ferrule_string_free($pointer);
    return $bytes;
}

sub take_json ($pointer) { from_json(take_string($pointer)) }

# The library's callbacks only queue work, which runs once the library has returned. So a die or an exit never
# unwinds through C, and a handler can wait for a Future, which enters the loop again.
my (%held, @due, $run_is_scheduled);
my $last_token = 0;
our $LOOP;

# The call whose handler is running.
our $CALL;

sub _closure ($code) {
    my $closure = $ffi->closure($code);
    $closure->sticky;
    return $closure;
}

sub _queue ($token, @values) { push @due, [$held{$token}, $LOOP, @values] }

my $on_release  = _closure(sub ($token) { delete $held{$token} });
my $on_response = _closure(sub (@values) { _queue(@values) });
my $on_log      = _closure(sub (@values) { _queue(@values) });
my $on_ready    = _closure(sub ($token) { _queue($token) });
my $on_call     = _closure(sub ($token, $call) { ferrule_defer($call); _queue($token, $call) });

# Each gives the three parameters that make a callback: the function, the userdata and its release. The code is
# called with the loop, and then with what the library gave.
sub call_callback     ($code) { _hold($on_call,     $code) }
sub response_callback ($code) { _hold($on_response, $code) }
sub ready_callback    ($code) { _hold($on_ready,    $code) }
sub log_callback      ($code) { _hold($on_log,      $code) }

sub _hold ($closure, $code) {
    $held{ ++$last_token } = $code;
    return ($closure, $last_token, $on_release);
}

# Makes a call into the library on behalf of the running handler's caller, and gives its result.
sub for_caller ($send) {
    return $send->() unless $CALL;
    my $result;
    check ferrule_as_caller($CALL, $ffi->closure(sub (@) { $result = $send->() }), 0);
    return $result;
}

# Queues the callbacks that are due. False if nothing is being served any more.
sub collect ($server, $loop) {
    local $LOOP = $loop;
    return check(ferrule_dispatch($server, 0), STOPPED);
}

# Frees a server, and runs only the callbacks that this brings, such as cancellations.
sub free_server ($server) {
    my $earlier = @due;
    ferrule_server_free($server);
    for my $own (splice @due, $earlier) {
        my ($code, @values) = @$own;
        $code->(@values);
    }
}

sub run_due () {
    while (my $next = shift @due) {
        my ($code, $loop, @values) = @$next;
        # If this one waits or dies, the loop runs the rest.
        $loop->later(sub { $run_is_scheduled = 0; run_due() }) if @due && $loop && !$run_is_scheduled++;
        local $CALL;
        $code->($loop, @values);
    }
}

1;
