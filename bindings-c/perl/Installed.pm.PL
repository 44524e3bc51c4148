# Records where pkg-config finds libferrule, so that the module needs no LD_LIBRARY_PATH.
use v5.36;

use B qw(perlstring);

chomp(my $libdir = qx(pkg-config --variable=libdir ferrule) // '');
warn "pkg-config does not know libferrule. Ferrule will look at FERRULE_LIB and in the system's folders.\n" if !$libdir;

open my $module, '>', $ARGV[0] or die "cannot write $ARGV[0]: $!\n";
say $module 'package Ferrule::Installed;';
say $module 'sub libdir { ', perlstring($libdir), ' }';
say $module '1;';
close $module or die "cannot write $ARGV[0]: $!\n";
