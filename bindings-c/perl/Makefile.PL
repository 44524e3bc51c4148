use v5.36;

use ExtUtils::MakeMaker;

WriteMakefile(
    NAME             => 'Ferrule',
    VERSION_FROM     => 'lib/Ferrule.pm',
    ABSTRACT_FROM    => 'lib/Ferrule.pod',
    LICENSE          => 'mit',
    MIN_PERL_VERSION => '5.036',
    PL_FILES         => { 'Installed.pm.PL' => '$(INST_LIB)/Ferrule/Installed.pm' },
    PREREQ_PM        => {
        'Cpanel::JSON::XS' => '4.0',
        'FFI::Platypus'    => '2.00',
        'Future'           => '0.49',
        'IO::Async'        => '0.802',
    },
);
