from agent_reach.cli import main

main()
