package Ferrule::Call;

use v5.36;
no warnings qw(experimental::builtin);

use builtin qw(blessed created_as_number is_bool);

use Ferrule::Convert qw(bytes_in from_json to_bytes to_json to_string with_content_as_strings);
use Ferrule::Error;
use Ferrule::Loops  qw(as_future keep_polling);
use Ferrule::Native qw(:all);
use Ferrule::Result qw(is_media is_result lone_media);

sub kind                ($self) { $self->_fact('kind') }
sub target              ($self) { $self->_fact('target') }
sub request_id          ($self) { $self->_fact('requestId') }
sub meta                ($self) { $self->_fact('meta') }
sub client_info         ($self) { $self->_fact('clientInfo') }
sub client_capabilities ($self) { $self->_fact('clientCapabilities') }
sub extensions          ($self) { $self->_fact('extensions') }
sub span                ($self) { $self->_fact('span') }
sub headers             ($self) { $self->_fact('headers') }
sub principal           ($self) { $self->_fact('principal') }
sub input_responses     ($self) { $self->_fact('inputResponses') // {} }
sub request_state       ($self) { $self->_fact('requestState') }
sub first_round         ($self) { !!$self->_fact('firstRound') }
sub loop                ($self) { $self->{loop} }
sub is_cancelled        ($self) { !!ferrule_is_cancelled($self->{id}) }

sub report_progress ($self, $progress, $total = undef, $message = undef) {
    check ferrule_progress($self->{id}, $progress, $total // 0, to_string($message)), CANCELLED, ANSWERED;
    return;
}

sub close_stream ($self) {
    check ferrule_close_stream($self->{id}), CANCELLED, ANSWERED;
    return;
}

sub log ($self, $level, $data, $logger = undef) {
    check ferrule_log_json($self->{id}, to_string($level), to_string($logger), to_json($data)), CANCELLED, ANSWERED;
    return;
}

sub ask ($self, $question) {
    $self->_answer_to(sub (@callback) { ferrule_ask($self->{id}, to_json($question), @callback) });
}

sub upstream_token ($self) {
    $self->_answer_to(sub (@callback) { ferrule_upstream_token($self->{id}, @callback) });
}

sub _answer_to ($self, $start) {
    my $answer   = $self->{loop}->new_future;
    my $answered = sub (@) {
        return if $answer->is_ready || !$self->_is_open;
        my $error = $self->_fact('answerError');
        local $Ferrule::Native::CALL = $self->{id};
        $error ? $answer->fail(Ferrule::Error->_from_wire($error)) : $answer->done($self->_fact('answer'));
    };
    check $start->(call_callback($answered)), CANCELLED, ANSWERED
      or $answer->fail(Ferrule::Error->new('The call has ended.'));
    return $answer;
}

sub elicit ($self, $message, $schema) {
    $self->ask({ method => 'elicitation/create', params => { message => "$message", requestedSchema => $schema } });
}

sub sample ($self, $prompt, %params) {
    my $messages = ref $prompt ? $prompt : [{ content => "$prompt" }];
    $self->ask({ method => 'sampling/createMessage', params => { %params, messages => $messages } });
}

sub list_roots ($self) { $self->ask({ method => 'roots/list' }) }

sub as_caller ($self, $code) {
    local $Ferrule::Native::CALL = $self->{id};
    return $code->();
}

sub _is_open ($self) { ferrule_info_json($self->{id}, 'kind', \my $json) == OK }

sub _fact ($self, $name) {
    my $status = ferrule_info_json($self->{id}, $name, \my $json);
    return check($status, NOT_FOUND) ? from_json(string_at($json)) : undef;
}

# Runs a handler, and answers with whatever comes of it.
sub _serve ($class, $id, $code, $loop) {
    return ferrule_reply_empty($id) if ferrule_is_cancelled($id);
    my $self = bless { id => $id, loop => $loop }, $class;
    $self->_answer_with(
        sub {
            check ferrule_arg_json($id, '', \my $arguments);
            $code->(from_json(string_at($arguments)), $self);
        }
    );
}

sub _answer_with ($self, $produce) {
    local $@;
    eval { $self->_answer($self->_one_of($self->as_caller($produce))); 1 } or $self->_fail($@);
}

# A list cannot be told from a flattened hash, nor a list of one from its item, so it is not guessed at.
sub _one_of ($self, @values) {
    return $values[0] if @values <= 1;
    return \@values   if $self->kind eq 'completion';
    die 'the code returned a list of ' . @values . " values; return one, such as \\\@list, \\%hash or scalar(...)\n";
}

sub _answer ($self, $value) {
    my $id = $self->{id};
    return ferrule_reply_empty($id) unless defined $value;
    $value = as_future($value)   if blessed $value;
    return $self->_await($value) if blessed $value && $value->isa('Future');
    # A result that has a reference to bytes cannot be written yet, and is not the handler's.
    my $json = $self->{handlers_result} && ref $value eq 'HASH' && eval { to_json($value) };
    return ferrule_reply_unchanged($id) if $json && $json eq $self->{handlers_result};
    return ferrule_reply_result($id, to_json($value->TO_JSON)) if $value isa Ferrule::Response;

    my $kind = $self->kind;
    # A route's target is its method and its path.
    if ($kind eq 'callback' && $self->target !~ m{ /}) {
        # A verifier or a validator says yes and no as Perl does.
        return ferrule_reply_empty($id) if !$value;
        $value = !!1                    if created_as_number($value) && $value == 1;
    }
    $value = with_content_as_strings($value) if $kind eq 'completion';
    if (!ref $value && !is_bool($value) && !created_as_number($value)) {
        my $text = to_bytes($value);
        return ferrule_reply_text_n($id, $text, length $text);
    }
    if (ref $value eq 'SCALAR') {
        my $bytes = bytes_in($value);
        return ferrule_reply_bytes($id, $bytes, length $bytes);
    }
    $value = { content => $value } if $kind eq 'tool' && is_media($value);
    my $is_result = is_result($kind, $value);
    if (my $block = $is_result && lone_media($value)) {
        my $bytes = bytes_in($block->{data});
        return ferrule_reply_media($id, $bytes, length $bytes, to_string($block->{mimeType}));
    }
    if ($kind eq 'prompt' && ref $value eq 'ARRAY') {
        my $result = { messages => [map { ref $_ ? $_ : { content => $_ } } @$value] };
        $value = $result if $is_result = is_result($kind, $result);
    }
    return ferrule_reply_result($id, to_json(with_content_as_strings($value))) if $is_result;
    return ferrule_reply_json($id, to_json($value));
}

sub _await ($self, $future) {
    if (!$future->is_ready) {
        # This also keeps the Future alive until the call is answered.
        ferrule_on_cancel($self->{id}, call_callback(sub (@) { $future->cancel }));
        keep_polling($self->{loop}, $future);
    }
    $future->on_ready(
        sub ($ready) {
            return $self->_fail('its Future was cancelled') if $ready->is_cancelled;
            return $self->_fail(scalar $ready->failure)     if $ready->is_failed;
            $self->_answer_with(sub { $ready->result });
        }
    );
    return;
}

sub _fail ($self, $error) {
    my $id = $self->{id};
    $error = $error->message if blessed $error && $error->isa('Future::Exception');
    return ferrule_reply_failure($id, to_string("$error" =~ s/\n\z//r)) unless $error isa Ferrule::Error;
    return ferrule_reply_error($id, to_string($error->message))         unless defined $error->code;
    my $json = eval { to_json($error->TO_JSON) } // return $self->_fail("$@");
    return ferrule_reply_rpc_error($id, $json);
}

1;

__END__

=head1 NAME

Ferrule::Call - what a handler knows about its call, and how it talks to the client meanwhile

=head1 SYNOPSIS

    code => sub ($args, $call) {
        $call->report_progress(1, 2, 'counting');
        my $form = { type => 'object', properties => { sure => { type => 'boolean' } } };
        return $call->elicit('Empty the queue?', $form)->then(sub ($answer) {
            return $answer->{content}{sure} ? 'Emptied.' : 'Left alone.';
        });
    }

=head1 FACTS

Each is undef if the call does not have it, and croaks once the call has been answered.

=head2 kind, target, request_id, meta

C<tool>, C<resource>, C<prompt>, C<completion>, C<method> or C<callback>; the name, or the URI that is being read; the
JSON-RPC id; the request's C<_meta>.

=head2 client_info, client_capabilities

What the client said about itself.

=head2 extensions

The client's settings for each extension that both sides declare, by its identifier.

=head2 span

The C<name> and C<attributes> that OpenTelemetry's conventions give the call.

=head2 headers

The HTTP headers, as a hash with names in lower case.

=head2 principal

The authenticated caller: a hash of C<subject>, C<scopes> and C<claims>.

=head2 input_responses, request_state

After the handler returned C<inputRequests> or C<requestState>: the answers by name, and the state. The first time
round, an empty hash and undef.

=head2 first_round

False when a handler that asked for input is called again. In middleware, a client cannot forge that.

=head1 METHODS

=head2 as_caller

    $loop->delay_future(after => 1)->then(sub { $call->as_caller(sub { $server->request_async(@request) }) });

Runs code on behalf of the caller: what it asks of a server has that caller's principal and scopes. The handler runs
so already, and so does what follows its questions and its own requests. Code that another event starts needs this.

=head2 loop

The L<IO::Async::Loop> that the server is in.

=head2 is_cancelled

Whether the client gave up, the tool's C<timeout> passed or the server stopped. Code that runs for long without the
loop should look at this. A Future that a handler returned is cancelled for it.

=head2 report_progress

    $call->report_progress($done, $total, $message);

Tells the client, if it asked. The last two are optional.

=head2 close_stream

Hangs up on a client of 2025-11-25 over HTTP, which comes back for the rest of the call. With any other client it does
nothing.

=head2 log

    $call->log(info => $data, $logger);

Sends the client a log message, if it asked for that level. C<$data> is text or any data, and C<$logger> is optional.

=head2 upstream_token

A Future of the caller's access token at the provider of the setting C<login>, refreshed if need be. It fails with a
L<Ferrule::Error> for a caller who did not sign in that way, and once the login has ended.

=head2 elicit, sample, list_roots, ask

    $call->elicit($message, $schema);
    $call->sample($prompt_or_messages, maxTokens => 100);
    $call->list_roots;
    $call->ask({ method => 'elicitation/create', params => \%params });

Each asks the client, of whatever revision, and returns a Future of its result, which has been checked against the
question. It fails with a L<Ferrule::Error> if the client cannot answer. C<maxTokens> is 1024 unless it is given.

=cut
