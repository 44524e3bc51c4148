# The server that the transcripts expect, in Perl.
use v5.36;

use Ferrule;

my $server = Ferrule->new(name => 'transcript', version => 1, instructions => 'Be brief.');
my $form   = { type => 'object', properties => { sure => { type => 'boolean' } }, required => ['sure'] };

$server->register_tool(
    name        => 'add',
    description => 'Adds.',
    annotations => { readOnlyHint => 1 },
    inputSchema => {
        type                 => 'object',
        properties           => { a => { type => 'integer' }, b => { type => 'integer' } },
        required             => ['a'],
        additionalProperties => \0,
    },
    outputSchema => { type => 'object', properties => { sum => { type => 'integer', maximum => 100 } } },
    code         => sub ($args, $) { return { sum => $args->{a} + ($args->{b} // 10) } },
);
$server->register_tool(
    name        => 'echo',
    inputSchema => { type => 'object' },
    code        => sub ($args, $) { say 'This must not reach the wire.'; STDOUT->flush; $args->{text} },
);

sub tool ($name, $code) { $server->register_tool(name => $name, code => sub ($, $call) { $code->($call) }) }

tool whole => sub ($) {
    my @content = ({ type => 'text', text => 'A sound:' }, { type => 'audio', data => 'AAEC', mimeType => 'audio/wav' });
    return { content => \@content, structuredContent => { loud => 1 > 2 }, _meta => { 'acme/cost' => 3 } };
};
tool nothing => sub ($) { return };
tool refuse  => sub ($) { Ferrule::Error->throw('Not today.') };
tool crash   => sub ($) { die "a secret\n" };
tool count   => sub ($call) {
    $call->report_progress(1, 2, 'one');
    $call->log(debug   => 'quiet');
    $call->log(warning => 'loud');
    $call->report_progress(2);
    return 'counted';
};
tool hang => sub ($call) {
    $call->report_progress(0);
    return $call->loop->new_future->on_cancel(sub (@) { $server->notify_resource_updated('note://today') });
};
tool confirm => sub ($call) {
    my $question = { method => 'elicitation/create', params => { message => 'Sure?', requestedSchema => $form } };
    return { inputRequests => { check => $question }, requestState => 'kept' } unless $call->request_state;
    return $call->input_responses->{check}{content}{sure} ? $call->request_state : 'no';
};
tool ask    => sub ($call) { $call->elicit('Sure?', $form)->then(sub ($answer) { $answer->{action} }) };
tool client => sub ($call) { ($call->client_info // {})->{name} // 'unknown' };
tool shrink => sub ($) { $server->remove_tool('nothing'); return };

$server->register_resource(uri => 'note://today', name => 'note', code => sub { 'Buy milk.' });
$server->register_resource(uri => 'note://logo',  name => 'logo', mimeType => 'image/png', code => sub { \"\x00\xff" });
$server->register_resource(
    uri  => 'ticket://{id}',
    name => 'ticket',
    code => sub ($args, $) { $args->{id} ? $args : undef },
);
$server->register_prompt(
    name      => 'greet',
    arguments => [{ name => 'name', required => 1 }],
    code      => sub ($args, $) { "Greet $args->{name}." },
);
$server->register_completion(code => sub ($args, $) { $args->{argument}{value} eq 'A' ? [qw(Ada Alan)] : [] });

$server->run_stdio;
