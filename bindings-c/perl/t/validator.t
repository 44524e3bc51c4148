# Before `use v5.36`, so without strict.
my %lax = (
    strings => sub { my ($command, $directory) = @_; $command =~ /secret/ ? "Not $command." : -d $directory && $command eq 'echo yes' },
    hash    => sub { my ($args) = @_; $args->{command} =~ /secret/ ? 'No secrets.' : 1 },
);

use v5.36;

use Cwd        qw(realpath);
use File::Temp qw(tempdir);
use Test::More;

use Ferrule;

my $folder = realpath tempdir(CLEANUP => 1);

sub judged_by ($validator) {
    my $server = Ferrule->new(name => 'test', on_log => sub { });
    $server->register_shell(allowed_commands => ['echo'], working_directory => $folder, validator => $validator);
    return sub ($command) { $server->call_tool(run => { command => $command })->{content}[0]{text} };
}

subtest 'it gets the command and the directory' => sub {
    my @seen;
    my $run = judged_by(sub ($cmd, $dir) { @seen = ($cmd, $dir); return 'blocked' if $cmd =~ /secret/; 1 });
    like $run->('echo secret'), qr/^Refused.*blocked/;
    like $run->('echo yes'),    qr/^Exit code 0/;
    is_deeply [@seen, map { ref } @seen], ['echo yes', $folder, '', ''];
};

subtest 'also without strict' => sub {
    my $run = judged_by($lax{strings});
    like $run->('echo secret'), qr/^Refused.*Not echo secret\./;
    like $run->('echo no'),     qr/^Refused/;
    like $run->('echo yes'),    qr/^Exit code 0/;
};

subtest 'one that expects a hash refuses everything' => sub {
    my $strict = sub ($args, $) { $args->{command} =~ /secret/ ? 'No secrets.' : 1 };
    for my $run (map { judged_by($_) } $strict, $lax{hash}) {
        like $run->($_), qr/^Refused.*validator failed/ for 'echo secret', 'echo yes';
    }
};

like eval { judged_by(undef) } // $@, qr/a validator must be a code reference at \Q${\ __FILE__}\E/;

done_testing;
