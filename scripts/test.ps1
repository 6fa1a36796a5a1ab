# Sets up, builds and tests Hone: scripts/test.ps1 [arguments for ctest]
# The other suites need a POSIX shell, or emulate other systems.
$options = $args
. "$PSScriptRoot/environment.ps1"

& "$PSScriptRoot/build.ps1" --target hone base_test format_test graph_test backend_test schedule_test text_test
Use-Toolchain {
    ctest --test-dir "$root/build/release" --output-on-failure --no-tests=error --timeout 1800 `
        --tests-regex '^(base|format|graph|backend|schedule|text)$' @options
    & "$root/build/release/bin/hone" doctor
}
